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
    struct slice text;
    const char *name;
    size_t i;

    if (json_is_string(files))
        return FAIL_LOCKFILE(reader, "expected a file as a table, such as {hash = \"sha256:HEX\"}");
    json_array_foreach(files, i, each)
        if (add_files(reader, each) < 0)
            return -EINVAL;
    json_object_foreach(hashes, name, each) {
        const int kind = checksum_find_kind(slice_of(name));
        has_known_kind |= kind >= 0;
        if (kind >= 0 && (lockfile_json_hash(reader, each, &text) < 0 ||
                          lockfile_add_checksum(reader, (enum checksum_kind)kind, text) < 0))
            return -EINVAL;
    }
    if (hashes && !has_known_kind)
        return FAIL_LOCKFILE(reader, "a file has no hash of a known kind, such as sha256");
    if (lockfile_json_hash(reader, json_object_get(files, "hash"), &text) < 0)
        return -EINVAL;
    return lockfile_add_checksums(reader, text);
}

/* Adds the members of `table` to `index`, under "NAME" or "NAME VERSION" with the name normalised.
 */
static int index_by_name(json_t *index, const json_t *table)
{
    char normalised[PACKAGE_NAME_MAX + PACKAGE_VERSION_MAX];
    const char *key;
    json_t *value;

    json_object_foreach((json_t *)table, key, value) {
        struct slice name = slice_of(key);
        slice_cut(name, ' ', &name, NULL);
        TEXT_FORMAT(normalised, "%s%s", ecosystem_normalise(ECOSYSTEM_PYPI, name).text,
                    key + name.size);
        if (json_object_set_nocheck(index, normalised, value) < 0)
            return -ENOMEM;
    }
    return 0;
}

/* The oldest of Poetry's hashes are bare digits, whose number tells the kind. */
static int add_older_hash(struct lockfile_reader *reader, const json_t *file)
{
    const struct slice text = json_slice(file);

    if (!json_is_string(file))
        return add_files(reader, file);
    if (slice_contains(text, ":"))
        return lockfile_add_checksums(reader, text);
    return lockfile_add_checksum(reader, text.size == MD5_DIGITS ? CHECKSUM_MD5 : CHECKSUM_SHA256,
                                 text);
}

/*
 * Older lockfiles keep the hashes in [metadata]: Poetry's in `hashes` or `files` by name, and PDM's
 * in `files` by name and version. `older` is the index of both tables.
 */
static int add_older_hashes(struct lockfile_reader *reader, const json_t *package,
                            const json_t *older)
{
    const struct package_name name =
        ecosystem_normalise(ECOSYSTEM_PYPI, slice_of(json_text(package, "name")));
    char key[PACKAGE_NAME_MAX + PACKAGE_VERSION_MAX];
    const json_t *file;
    size_t i;

    TEXT_FORMAT(key, "%s %s", name.text, json_text(package, "version"));

    const json_t *files = json_object_get(older, json_object_get(older, key) ? key : name.text);
    if (files && !json_is_array(files))
        return FAIL_LOCKFILE(reader, "its hashes in [metadata] must be a list");
    json_array_foreach(files, i, file)
        if (add_older_hash(reader, file) < 0)
            return -EINVAL;
    return 0;
}

/* Returns the URL of a package that does not come from an index, or else an empty slice. */
static struct slice find_direct_url(const json_t *package)
{
    const json_t *source = json_object_get(package, "source");
    const char *type = json_text(source, "type");

    if (json_object_get(package, "archive"))
        return slice_of(json_text(json_object_get(package, "archive"), "url"));
    if (source)
        return slice_of(!type[0] || strcmp(type, "url") == 0 ? json_text(source, "url") : "");
    return slice_of(json_text(package, "url"));
}

static int read_package(struct lockfile_reader *reader, const json_t *package, const json_t *older)
{
    static const char *const file_keys[] = {"sdist", "wheels", "files", "archive"};
    const struct slice name = slice_of(json_text(package, "name")),
                       version = slice_of(json_text(package, "version")),
                       url = find_direct_url(package);
    const enum python_source source = find_source(package);
    int status = 1;

    reader->line = toml_line(package);
    if (source == SOURCE_LOCAL)
        return 0;
    if (source == SOURCE_REPOSITORY || url.size > 0)
        status = lockfile_add_url(reader, name, url);
    else if (lockfile_add_pin(reader, name, version) < 0)
        status = -EINVAL;
    if (status <= 0)
        return status;
    for (size_t i = 0; i < ARRAY_SIZE(file_keys); i++)
        if (add_files(reader, json_object_get(package, file_keys[i])) < 0)
            return -EINVAL;
    return add_older_hashes(reader, package, older);
}

static int read_packages(struct lockfile_reader *reader, struct slice text, const char *key)
{
    CLEANUP(json_release) json_t *root = NULL, *older = json_object();
    const json_t *package;
    size_t i;

    if (toml_parse(text, reader->path, &root, reader->error) < 0)
        return -EINVAL;
    if (!json_is_array(json_object_get(root, key)))
        return FAIL_LOCKFILE(reader, "there is no [[%s]] in it", key);
    if (json_object_get(root, "lock-version") &&
        !slice_starts_with(slice_of(json_text(root, "lock-version")), "1."))
        return FAIL_LOCKFILE(reader, "only 'lock-version' 1 is known");

    const json_t *metadata = json_object_get(root, "metadata");
    if (index_by_name(older, json_object_get(metadata, "hashes")) < 0 ||
        index_by_name(older, json_object_get(metadata, "files")) < 0)
        return FAIL_MEMORY(reader->error);
    json_array_foreach(json_object_get(root, key), i, package)
        if (read_package(reader, package, older) < 0)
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
