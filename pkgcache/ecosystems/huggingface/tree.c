#include "pkgcache/ecosystems/huggingface/tree.h"

#include "pkgcache/ecosystems/huggingface/revision.h"

/* The description of a revision does not give a folder's id. */
void hub_describe_item(const struct catalog_item *item, struct buffer *out)
{
    if (item->extra.size > 0) {
        buffer_add(out, item->extra);
        return;
    }
    buffer_add_text(out, "{\"type\":\"directory\",\"oid\":null,\"size\":0,\"path\":");
    buffer_add_json_string(out, item->key);
    buffer_add_text(out, "}");
}

static bool is_listed(struct slice path, const char *folder, bool is_recursive)
{
    if (slice_is(path, HUB_COMMIT_KEY))
        return false;
    if (folder[0] && !(slice_strip_prefix(&path, folder) && slice_strip_prefix(&path, "/")))
        return false;
    return is_recursive || !slice_contains(path, "/");
}

static void list(struct transform *transform, bool is_recursive)
{
    struct buffer *out = &transform->out.text;
    const char *separator = "";
    struct catalog_item item;

    buffer_add_text(out, "[");
    for (struct slice rest = keyed_records(transform->source.bytes);
         sink_drain(&transform->out) && catalog_next(&rest, &item);) {
        if (!is_listed(item.key, transform->name, is_recursive))
            continue;
        buffer_add_text(out, separator);
        hub_describe_item(&item, out);
        separator = ",";
    }
    buffer_add_text(out, "]");
}

int hub_list_folder(struct transform *transform, struct error *error)
{
    (void)error;
    list(transform, false);
    return 0;
}

int hub_list_recursively(struct transform *transform, struct error *error)
{
    (void)error;
    list(transform, true);
    return 0;
}
