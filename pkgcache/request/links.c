/*
 * A link is an entry of the store, whose key holds the whole link and whose object is the index
 * that it came from. It cannot be derived again, so it is stored and exported as an index is.
 */
#include "lib/base/clock.h"
#include "pkgcache/request/request.h"

#define INDEX_LINK "index"
#define TAG_LINK "tag"

enum {
    LINKS_LISTED_MAX = 512
};

static struct cache_location locate_link(const struct request_run *run,
                                         const struct cache_link *link)
{
    struct cache_location location;

    TEXT_FORMAT(location.key, "link %s %s %s %.*s %s/%.*s", run->registry->name, run->root->url,
                ecosystem_normalise(run->registry->ecosystem, link->name).text,
                SLICE_ARGS(link->from), link->kind, SLICE_ARGS(link->to));
    return location;
}

bool request_find_link(const struct request_run *run, const struct cache_link *link,
                       struct store_object *index)
{
    const struct cache_location location = locate_link(run, link);
    const struct store_entry *entry = store_find(run->store, location.key);

    if (entry)
        *index = entry->object;
    return entry != NULL;
}

void request_add_link(const struct request_run *run, const struct cache_link *link,
                      const struct store_object *index)
{
    const struct cache_location location = locate_link(run, link);

    if (!store_find(run->store, location.key))
        ignore_result(store_put(
            run->store, location.key,
            &(struct store_entry){ENTRY_INDEX, *index, clock_wall_us(), .expires_us = UINT64_MAX}));
}

struct link_listing {
    size_t prefix_size;
    struct buffer *words;
};

static void list_link(void *context, const struct store_row *row)
{
    const struct link_listing *listing = context;

    buffer_format(listing->words, "%s ", row->key + listing->prefix_size);
}

void request_list_links(const struct request_run *run, const struct cache_link *link,
                        struct buffer *words)
{
    const struct cache_location prefix =
        locate_link(run, &(struct cache_link){link->name, link->from, link->kind, SLICE("")});

    store_list_below(run->store, ENTRY_INDEX, prefix.key, LINKS_LISTED_MAX, list_link,
                     &(struct link_listing){strlen(prefix.key), words});
}

int index_open_by_digest(struct package_index *index, const struct request_run *run,
                         struct slice digest)
{
    const struct cache_link link = {index->name, digest, INDEX_LINK, SLICE("")};

    if (!request_find_link(run, &link, &index->document.object))
        return index_open(index, run, FRESHNESS_PINNED);
    index_close(index);

    const int status = request_need_catalog(run, index->format, &index->document.object,
                                            &index->location, index->name, &index->catalog);
    return status < 0 ? status : request_map(run, &index->catalog, &index->mapping);
}

void request_link_index(const struct request_run *run, const struct package_index *index,
                        struct slice digest, struct slice tag)
{
    request_add_link(run, &(struct cache_link){index->name, digest, INDEX_LINK, SLICE("")},
                     &index->document.object);
    if (package_version_is_valid(tag))
        request_add_link(run, &(struct cache_link){index->name, digest, TAG_LINK, tag},
                         &index->document.object);
}

void request_list_tags(const struct request_run *run, struct slice name, struct slice digest,
                       struct buffer *words)
{
    request_list_links(run, &(struct cache_link){name, digest, .kind = TAG_LINK}, words);
}
