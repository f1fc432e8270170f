/* Cargo.lock, and source replacement in Cargo's settings. */
#include "lib/package/client/client.h"
#include "lib/formats/toml.h"

static bool is_registry(const json_t *source)
{
    return slice_starts_with(json_slice(source), "registry+") ||
           slice_starts_with(json_slice(source), "sparse+");
}

static int read_cargo_lock(struct lockfile_reader *reader, struct slice text)
{
    return lockfile_read_toml(reader, text, is_registry);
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
    {"Cargo.lock", read_cargo_lock, "Cargo.lock"},
    {0},
};

const struct package_client cargo_client = {
    .lockfiles = lockfiles,
    .settings_files = "~/.cargo/config.toml ~/.cargo/config",
    .find_registry_url = find_registry_url,
};
