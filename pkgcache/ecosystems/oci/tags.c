#include "pkgcache/ecosystems/oci/tags.h"

#include "lib/formats/json.h"
#include "lib/package/ecosystems/oci/layout.h"

#define PAGE_SIZE_QUERY "?n=1000" /* the most that Amazon's registry accepts */
#define LIST_SIZE_MAX MIB

enum {
    PAGES_MAX = 64
};

/*
 * Adds the tags that follow `last` as keys of `tags`, and updates `last`. Returns how many were
 * new. A registry may give fewer than were asked for, so only a page with none is the end.
 */
static int read_page(const struct request_run *run, struct slice name,
                     char last[PACKAGE_VERSION_MAX], json_t *tags)
{
    struct cache_location location = request_locate(run, "v2/%.*s/tags/list", SLICE_ARGS(name));
    CLEANUP(json_release) json_t *page = NULL;
    const size_t known = json_object_size(tags);
    const json_t *tag;
    size_t i;

    location_append(&location, last[0] ? PAGE_SIZE_QUERY "&last=" : PAGE_SIZE_QUERY,
                    slice_of(last));

    const int status = request_need_json(run, &location, FRESHNESS_UNEXPIRED, &page);
    if (status < 0)
        return status;
    json_array_foreach(json_object_get(page, "tags"), i, tag) {
        if (!oci_is_tag(json_slice(tag)))
            continue;
        text_copy(last, PACKAGE_VERSION_MAX, json_slice(tag));
        json_object_set_new(tags, last, json_null());
    }
    return (int)(json_object_size(tags) - known);
}

int oci_serve_tags(const struct request_run *run, struct slice name)
{
    CLEANUP(json_release) json_t *tags = json_object();
    CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(LIST_SIZE_MAX);
    char last[PACKAGE_VERSION_MAX] = "";
    const char *tag, *separator = "";
    const json_t *unused;
    int added = 1;

    for (int page = 0; added > 0 && page < PAGES_MAX; page++)
        added = read_page(run, name, last, tags);
    if (added < 0)
        return added;
    buffer_format(&text, "{\"name\":\"%.*s\",\"tags\":[", SLICE_ARGS(name));
    json_object_foreach(tags, tag, unused) {
        buffer_format(&text, "%s\"%s\"", separator, tag);
        separator = ",";
    }
    buffer_add_text(&text, "]}\n");
    if (added > 0 || text.failed)
        return request_refuse(run, REASON_FILE_TOO_LARGE, "the repository has too many tags");
    return request_serve_text(run, buffer_slice(&text), "application/json");
}
