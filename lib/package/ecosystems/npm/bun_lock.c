/* bun.lock. It is JSON with trailing commas, which is also YAML. */
#include "lib/package/ecosystems/npm/lockfiles.h"

/* A registry's package is [NAME@VERSION, REGISTRY, {DETAILS}, INTEGRITY]. Others have fewer. */
static int read_entry(struct lockfile_reader *reader, const struct yaml_node *entry)
{
    struct slice name, source, integrity = {0};
    bool follows_details = false;

    reader->line = entry->line;
    if (entry->kind != NODE_LIST || !entry->first ||
        !npm_cut_name(entry->first->text, &name, &source))
        return FAIL_LOCKFILE(reader, "expected a list that starts with \"NAME@VERSION\"");
    for (const struct yaml_node *item = entry->first->next; item; item = item->next) {
        if (slice_is(yaml_member_text(item, "bundled"), "true"))
            return 0;
        follows_details |= item->kind == NODE_MAP;
        if (follows_details && item->kind != NODE_MAP &&
            lockfile_yaml_hash(reader, item, &integrity) < 0)
            return -EINVAL;
    }
    return npm_add_dependency(reader, name, source, integrity);
}

int npm_read_bun_lock(struct lockfile_reader *reader, struct slice text)
{
    CLEANUP(yaml_release) struct yaml_node *root = NULL;

    if (yaml_parse_data(text, reader->path, &root, reader->error) < 0)
        return -EINVAL;

    const struct yaml_node *packages = yaml_member(root, "packages");
    if (!yaml_member(root, "lockfileVersion") || !packages || packages->kind != NODE_MAP)
        return FAIL_LOCKFILE(reader, "it lacks 'lockfileVersion' or 'packages'");
    for (const struct yaml_node *entry = packages->first; entry; entry = entry->next)
        if (read_entry(reader, entry) < 0)
            return -EINVAL;
    return 0;
}
