/* pnpm-lock.yaml, in the formats 5 to 9. */
#include "lib/package/ecosystems/npm/lockfiles.h"

/*
 * An entry's key is /NAME/VERSION_PEERS in format 5, /NAME@VERSION(PEERS) in 6, and NAME@VERSION in
 * 9. An entry that has its own `version` does not come from the registry's index.
 */
static int read_entry(struct lockfile_reader *reader, const struct yaml_node *entry,
                      bool is_format_5)
{
    const struct yaml_node *resolution = yaml_member(entry, "resolution");
    const struct slice tarball = yaml_member_text(resolution, "tarball");
    struct slice key = entry->key->text, name = key, source = {0}, integrity;

    reader->line = entry->key->line;
    if (!resolution || resolution->kind != NODE_MAP)
        return FAIL_LOCKFILE(reader, "this package has no resolution");
    if (lockfile_yaml_hash(reader, yaml_member(resolution, "integrity"), &integrity) < 0)
        return -EINVAL;
    if (yaml_member(resolution, "directory"))
        return 0;
    slice_strip_prefix(&key, "/");
    slice_cut(key, '(', &key, NULL);
    if (is_format_5 && slice_cut_last(key, '/', &name, &source))
        slice_cut(source, '_', &source, NULL);
    else
        npm_cut_name(key, &name, &source);
    if (yaml_member(entry, "name"))
        name = yaml_member_text(entry, "name");
    if (yaml_member(resolution, "repo"))
        source = SLICE("git:");
    else if (tarball.size > 0 && yaml_member(entry, "version"))
        source = tarball;
    return npm_add_dependency(reader, name, source, integrity);
}

int npm_read_pnpm_lock(struct lockfile_reader *reader, struct slice text)
{
    CLEANUP(yaml_release) struct yaml_node *documents = NULL;

    if (yaml_parse_data(text, reader->path, &documents, reader->error) < 0)
        return -EINVAL;
    for (const struct yaml_node *root = documents; root; root = root->next) {
        const struct yaml_node *format = yaml_member(root, "lockfileVersion"),
                               *packages = yaml_member(root, "packages");
        reader->line = MAX(packages ? packages->line : root->line, 1U);
        if (!format || (packages && packages->kind != NODE_MAP))
            return FAIL_LOCKFILE(reader, "it lacks 'lockfileVersion', or its packages");
        for (const struct yaml_node *entry = packages ? packages->first : NULL; entry;
             entry = entry->next)
            if (read_entry(reader, entry, slice_starts_with(format->text, "5")) < 0)
                return -EINVAL;
    }
    return 0;
}
