/* The TOML lockfiles of uv, Poetry and PDM, and the standard pylock.toml (PEP 751). */
#include "lib/formats/toml.h"
#include "lib/package/ecosystems/pypi/lockfiles.h"

enum {
    MD5_DIGITS = 32
};

enum python_source {
    SOURCE_FILES, /* an index, or a URL of a wheel or an archive */
    SOURCE_LOCAL,
    SOURCE_REPOSITORY,
};

static bool has_any(const json_t *table, const char *keys)
{
    for (struct slice rest = slice_of(keys), key; slice_next_word(&rest, &key);)
        if (json_object_getn(table, key.data, key.size))
            return true;
    return false;
}

/* uv and Poetry have a table `source`. PDM and pylock.toml have keys in the package itself. */
static enum python_source find_source(const json_t *package)
{
    const json_t *source = json_object_get(package, "source");
    const struct slice type = slice_of(json_text(source, "type"));

    if (has_any(package, "vcs git hg svn bzr") || has_any(source, "git") ||
        slice_is_among(type, "git hg"))
        return SOURCE_REPOSITORY;
    if (has_any(package, "directory path") || has_any(source, "editable virtual directory path") ||
        has_any(json_object_get(package, "archive"), "path") ||
        slice_is_among(type, "directory file") ||
        slice_starts_with(slice_of(json_text(package, "url")), "file:"))
        return SOURCE_LOCAL;
    return SOURCE_FILES;
}

/* `files` is one file's table or a list of them. A table has `hash`, or a table of `hashes`. */
static int add_files(struct lockfile_reader *reader, const json_t *files)
{
    json_t *hashes = json_object_get(files, "hashes"), *each;
    bool has_known_kind = false;
    const char *name;
    size_t i;

    json_array_foreach(files, i, each)
        if (add_files(reader, each) < 0)
            return -EINVAL;
    json_object_foreach(hashes, name, each) {
        const int kind = checksum_find_kind(slice_of(name));
        has_known_kind |= kind >= 0;
        if (kind >= 0 &&
            lockfile_add_checksum(reader, (enum checksum_kind)kind, json_slice(each)) < 0)
            return -EINVAL;
    }
    if (hashes && !has_known_kind)
        return FAIL_LOCKFILE(reader, "a file has no hash of a known kind, such as sha256");
    return lockfile_add_checksums(reader, slice_of(json_text(files, "hash")));
}

/* Returns a package's member in a table whose keys are names, in any spelling. */
static const json_t *find_by_name(const json_t *table, const char *name)
{
    const struct package_name wanted = ecosystem_normalise(ECOSYSTEM_PYPI, slice_of(name));
    json_t *value = json_object_get(table, name);
    const char *key;

    if (value)
        return value;
    json_object_foreach((json_t *)table, key, value)
        if (strcmp(ecosystem_normalise(ECOSYSTEM_PYPI, slice_of(key)).text, wanted.text) == 0)
            return value;
    return NULL;
}

/*
 * Older lockfiles keep the hashes in [metadata]: Poetry's in `hashes` or `files` by name, and PDM's
 * in `files` by name and version.
 */
static int add_older_hashes(struct lockfile_reader *reader, const json_t *package,
                            const json_t *metadata)
{
    const json_t *files = json_object_get(metadata, "files"), *hash;
    const char *name = json_text(package, "name");
    char key[PACKAGE_NAME_MAX + PACKAGE_VERSION_MAX];
    size_t i;

    json_array_foreach(find_by_name(json_object_get(metadata, "hashes"), name), i, hash) {
        const struct slice text = json_slice(hash);
        const enum checksum_kind kind = text.size == MD5_DIGITS ? CHECKSUM_MD5 : CHECKSUM_SHA256;
        if ((slice_contains(text, ":") ? lockfile_add_checksums(reader, text)
                                       : lockfile_add_checksum(reader, kind, text)) < 0)
            return -EINVAL;
    }
    TEXT_FORMAT(key, "%s %s", ecosystem_normalise(ECOSYSTEM_PYPI, slice_of(name)).text,
                json_text(package, "version"));
    return add_files(reader, json_object_get(files, key) ? json_object_get(files, key)
                                                         : find_by_name(files, name));
}

static int read_package(struct lockfile_reader *reader, const json_t *package,
                        const json_t *metadata)
{
    static const char *const file_keys[] = {"sdist", "wheels", "files", "archive"};
    const struct slice name = slice_of(json_text(package, "name")),
                       version = slice_of(json_text(package, "version")),
                       archive = slice_of(json_text(json_object_get(package, "archive"), "url"));
    const enum python_source source = find_source(package);
    int status = 1;

    reader->line = toml_line(package);
    if (source == SOURCE_LOCAL)
        return 0;
    if (source == SOURCE_REPOSITORY || (version.size == 0 && archive.size > 0))
        status = lockfile_add_url(reader, name, archive);
    else if (lockfile_add_pin(reader, name, version) < 0)
        status = -EINVAL;
    if (status <= 0)
        return status;
    for (size_t i = 0; i < ARRAY_SIZE(file_keys); i++)
        if (add_files(reader, json_object_get(package, file_keys[i])) < 0)
            return -EINVAL;
    return add_older_hashes(reader, package, metadata);
}

static int read_packages(struct lockfile_reader *reader, struct slice text, const char *key)
{
    CLEANUP(json_release) json_t *root = NULL;
    const json_t *package;
    size_t i;

    if (toml_parse(text, reader->path, &root, reader->error) < 0)
        return -EINVAL;
    if (!json_is_array(json_object_get(root, key)))
        return FAIL_LOCKFILE(reader, "there is no [[%s]] in it", key);
    json_array_foreach(json_object_get(root, key), i, package)
        if (read_package(reader, package, json_object_get(root, "metadata")) < 0)
            return -EINVAL;
    return 0;
}

int pypi_read_toml_lock(struct lockfile_reader *reader, struct slice text)
{
    return read_packages(reader, text, "package");
}

int pypi_read_pylock(struct lockfile_reader *reader, struct slice text)
{
    return read_packages(reader, text, "packages");
}
