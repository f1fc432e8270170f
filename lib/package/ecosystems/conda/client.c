/* The lockfiles of pixi and conda-lock, and the settings of conda and mamba. */
#include "lib/package/client/client.h"

/*
 * Both formats list conda's packages and PyPI's together. The package's name comes from its URL if
 * the entry has none. `hashes` is the map that has `sha256` or `md5`.
 */
static int read_entry(struct lockfile_reader *reader, const struct yaml_node *entry,
                      struct slice manager, struct slice url, const struct yaml_node *hashes)
{
    const struct slice name = yaml_member_text(entry, "name"),
                       version = yaml_member_text(entry, "version");
    struct slice sha256, md5;

    reader->line = entry->line;
    if (!slice_is_among(manager, "conda pypi pip") || url.size == 0)
        return FAIL_LOCKFILE(reader, "expected a package of conda or PyPI here, with its URL");
    if (!slice_contains(url, "://") || slice_starts_with(url, "file:"))
        return 0;
    lockfile_set_ecosystem(reader, slice_is(manager, "conda") ? ECOSYSTEM_CONDA : ECOSYSTEM_PYPI);
    if (hashes && hashes->kind != NODE_MAP)
        return FAIL_LOCKFILE(reader, "expected hashes by their kind, such as {sha256: HEX}");
    if (lockfile_yaml_hash(reader, yaml_member(hashes, "sha256"), &sha256) < 0 ||
        lockfile_yaml_hash(reader, yaml_member(hashes, "md5"), &md5) < 0)
        return -EINVAL;

    int status = 1;
    if (slice_strip_prefix(&url, "direct+") || name.size == 0 || version.size == 0 ||
        slice_starts_with(url, "git") || yaml_member(entry, "source"))
        status = lockfile_add_url(reader, name, url);
    else if (lockfile_add_pin(reader, name, version) < 0)
        status = -EINVAL;
    if (status <= 0)
        return status;
    if (sha256.size > 0)
        return lockfile_add_checksum(reader, CHECKSUM_SHA256, sha256);
    return lockfile_add_checksum(reader, CHECKSUM_MD5, md5);
}

/* Up to format 5, an entry has `kind` and `url`. Since then it has `conda: URL` or `pypi: URL`. */
static int read_pixi_entry(struct lockfile_reader *reader, const struct yaml_node *entry)
{
    struct slice manager = yaml_member_text(entry, "kind"), url = yaml_member_text(entry, "url");

    if (yaml_member(entry, "path") || yaml_member(entry, "conda_source"))
        return 0;
    if (manager.size == 0) {
        manager = slice_of(yaml_member(entry, "conda") ? "conda" : "pypi");
        url = yaml_member_text(entry, manager.data);
    }
    return read_entry(reader, entry, manager, url, entry);
}

static int read_conda_lock_entry(struct lockfile_reader *reader, const struct yaml_node *entry)
{
    return read_entry(reader, entry, yaml_member_text(entry, "manager"),
                      yaml_member_text(entry, "url"), yaml_member(entry, "hash"));
}

static int read_list(struct lockfile_reader *reader, struct slice text, const char *key,
                     int (*read)(struct lockfile_reader *reader, const struct yaml_node *entry))
{
    CLEANUP(yaml_release) struct yaml_node *root = NULL;

    if (yaml_parse_data(text, reader->path, &root, reader->error) < 0)
        return -EINVAL;

    const struct yaml_node *list = yaml_member(root, key);
    if (!yaml_member(root, "version") || !list || list->kind != NODE_LIST)
        return FAIL_LOCKFILE(reader, "it lacks 'version', or the list '%s'", key);
    for (const struct yaml_node *entry = list->first; entry; entry = entry->next)
        if (read(reader, entry) < 0)
            return -EINVAL;
    return 0;
}

static int read_pixi_lock(struct lockfile_reader *reader, struct slice text)
{
    return read_list(reader, text, "packages", read_pixi_entry);
}

static int read_conda_lock(struct lockfile_reader *reader, struct slice text)
{
    return read_list(reader, text, "package", read_conda_lock_entry);
}

/* Uses channel_alias, the server for all channels, or else the first channel that is a URL. */
static void find_registry_url(struct slice text, struct buffer *url)
{
    CLEANUP(yaml_release) struct yaml_node *root = NULL;
    struct slice found = {0};

    if (yaml_parse(text, "", &root, &(struct error){0}) < 0 || root->kind != NODE_MAP)
        return;
    for (const struct yaml_node *member = root->first; member; member = member->next) {
        if (slice_is(member->key->text, "channel_alias"))
            found = member->text;
        for (const struct yaml_node *item = member->first; item && !found.data; item = item->next)
            if (slice_is(member->key->text, "channels") && slice_contains(item->text, "://"))
                found = item->text;
    }
    buffer_add(url, found);
}

static const struct client_default defaults[] = {
    {"lib/python3*/site-packages/conda/base/constants.py", "DEFAULT_CHANNEL_ALIAS"},
    {"bin/micromamba lib/libmamba.so", "https://conda."},
    {0},
};

static const struct lockfile_format lockfiles[] = {
    {"*pixi.lock", read_pixi_lock, "pixi.lock"},
    {"*conda-lock.yml", read_conda_lock, "conda-lock.yml"},
    {"*conda-lock.yaml", read_conda_lock, NULL},
    {0},
};

const struct package_client conda_client = {
    .lockfiles = lockfiles,
    .settings_files = "~/.mambarc ~/.condarc /etc/conda/.condarc /etc/conda/condarc",
    .find_registry_url = find_registry_url,
    .defaults = defaults,
};
