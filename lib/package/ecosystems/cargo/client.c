/* Cargo.lock, and source replacement in Cargo's settings. */
#include "lib/package/client/client.h"
#include "lib/formats/toml.h"

/* `metadata` holds the hashes in the oldest format. */
static int read_package(struct lockfile_reader *reader, const json_t *package,
                        const json_t *metadata)
{
    const char *name = json_text(package, "name"), *version = json_text(package, "version"),
               *source = json_text(package, "source");
    const json_t *given = json_object_get(package, "checksum");
    struct slice checksum;
    char key[KIB];

    reader->line = toml_line(package);
    if (!json_object_get(package, "source")) /* a member of the workspace */
        return 0;
    if (!slice_starts_with(slice_of(source), "registry+") &&
        !slice_starts_with(slice_of(source), "sparse+"))
        return lockfile_add_url(reader, slice_of(name), slice_of(source));
    if (lockfile_add_pin(reader, slice_of(name), slice_of(version)) < 0)
        return -EINVAL;
    TEXT_FORMAT(key, "checksum %s %s (%s)", name, version, source);
    if (lockfile_json_hash(reader, given ? given : json_object_get(metadata, key), &checksum) < 0)
        return -EINVAL;
    return lockfile_add_checksum(reader, CHECKSUM_SHA256, checksum);
}

static int read_cargo_lock(struct lockfile_reader *reader, struct slice text)
{
    CLEANUP(json_release) json_t *root = NULL;
    const json_t *package;
    size_t i;

    if (toml_parse(text, reader->path, &root, reader->error) < 0)
        return -EINVAL;
    if (!json_is_array(json_object_get(root, "package")))
        return FAIL_LOCKFILE(reader, "there is no [[package]] in it");
    json_array_foreach(json_object_get(root, "package"), i, package)
        if (read_package(reader, package, json_object_get(root, "metadata")) < 0)
            return -EINVAL;
    return 0;
}

static void find_registry_url(struct slice text, struct buffer *url)
{
    CLEANUP(json_release) json_t *root = NULL;

    if (toml_parse(text, "", &root, &(struct error){0}) < 0)
        return;

    const json_t *sources = json_object_get(root, "source");
    const char *name = json_text(json_object_get(sources, "crates-io"), "replace-with");
    const char *index =
        json_text(json_object_get(json_object_get(root, "registries"), name), "index");
    struct slice found =
        slice_of(index[0] ? index : json_text(json_object_get(sources, name), "registry"));
    if (slice_strip_prefix(&found, "sparse+"))
        buffer_add(url, found);
}

static const struct lockfile_format lockfiles[] = {
    {"*Cargo.lock", read_cargo_lock, "Cargo.lock"},
    {0},
};

const struct package_client cargo_client = {
    .lockfiles = lockfiles,
    .settings_files = "~/.cargo/config.toml ~/.cargo/config",
    .find_registry_url = find_registry_url,
};
