/* npm's package-lock.json, in the formats 1 to 3. */
#include <limits.h>

#include "lib/package/ecosystems/npm/lockfiles.h"

#define MODULES "node_modules/"

static bool is_set(const json_t *entry, const char *key)
{
    return json_is_true(json_object_get(entry, key));
}

static int read_entry(struct lockfile_reader *reader, const char *key, struct slice name,
                      const json_t *entry)
{
    struct slice source = slice_of(json_text(entry, "version"));
    const struct slice resolved = slice_of(json_text(entry, "resolved"));
    struct slice integrity;

    if (is_set(entry, "link") || (source.size == 0 && is_set(entry, "optional")))
        return 0;
    if (json_text(entry, "name")[0])
        name = slice_of(json_text(entry, "name"));
    if (slice_starts_with(resolved, "git") || slice_starts_with(resolved, "file:"))
        source = resolved;
    reader->key = key;
    if (lockfile_json_hash(reader, json_object_get(entry, "integrity"), &integrity) < 0)
        return -EINVAL;
    return npm_add_dependency(reader, name, source, integrity);
}

/*
 * Whether the package arrives inside a dependency's tarball. `inBundle` is also set on what the
 * project itself bundles, but that is downloaded like any other package.
 */
static bool is_inside_tarball(const json_t *entries, struct slice path)
{
    const json_t *entry = json_object_getn(entries, path.data, path.size);

    if (!is_set(entry, "inBundle"))
        return false;
    while (slice_cut_last(path, '/', &path, NULL)) {
        entry = json_object_getn(entries, path.data, path.size);
        if (entry && !is_set(entry, "inBundle"))
            return slice_contains(path, MODULES);
    }
    return false;
}

/* The formats 2 and 3 list each package under its path. */
static int read_by_path(struct lockfile_reader *reader, json_t *entries)
{
    const char *key;
    json_t *entry;

    json_object_foreach(entries, key, entry) {
        const char *name = key;
        if (strlen(key) >= PATH_MAX)
            return FAIL_LOCKFILE(reader, "a package's path has %d characters or more", PATH_MAX);
        for (const char *found; (found = strstr(name, MODULES));)
            name = found + strlen(MODULES);
        if (name != key && !is_inside_tarball(entries, slice_of(key)) &&
            read_entry(reader, key, slice_of(name), entry) < 0)
            return -EINVAL;
    }
    return 0;
}

/* Format 1 nests them. `is_in_dependency` is false below what the project itself bundles. */
static int read_nested(struct lockfile_reader *reader, json_t *entries, bool is_in_dependency)
{
    const char *key;
    json_t *entry;

    if (entries && !json_is_object(entries))
        return FAIL_LOCKFILE(reader, "'dependencies' must be an object");
    json_object_foreach(entries, key, entry) {
        const bool is_bundled = is_set(entry, "bundled");
        if (is_bundled && is_in_dependency)
            continue;
        if (read_entry(reader, key, slice_of(key), entry) < 0 ||
            read_nested(reader, json_object_get(entry, "dependencies"), !is_bundled) < 0)
            return -EINVAL;
    }
    return 0;
}

int npm_read_package_lock(struct lockfile_reader *reader, struct slice text)
{
    CLEANUP(json_release) json_t *root = NULL;

    if (lockfile_parse_json(reader, text, &root) < 0)
        return -EINVAL;

    const uint64_t format = json_count(root, "lockfileVersion");
    if (format == 1)
        return read_nested(reader, json_object_get(root, "dependencies"), false);
    if (format == 0 || !json_is_object(json_object_get(root, "packages")))
        return FAIL_LOCKFILE(reader, "it lacks 'lockfileVersion' or 'packages'");
    return read_by_path(reader, json_object_get(root, "packages"));
}
