#include "pkgcache/ecosystems/nuget/vulnerabilities.h"

#include "pkgcache/ecosystems/nuget/documents.h"
#include "pkgcache/ecosystems/nuget/service_index.h"

#define PAGES "pages/"
#define INDEX_SIZE_MAX MIB

/* The protocol's own limits. */
enum {
    PAGES_MAX = 16,
    PAGE_NAME_MAX = 32,
};

/* Returns the first page with this name, or NULL. */
static const json_t *find_page(const json_t *index, struct slice name)
{
    const json_t *page;
    size_t i;

    json_array_foreach(index, i, page)
        if (slice_is(name, json_text(page, "@name")))
            return page;
    return NULL;
}

static bool is_valid_index(const json_t *index)
{
    const json_t *page;
    size_t i;

    if (!json_is_array(index) || json_array_size(index) > PAGES_MAX)
        return false;
    json_array_foreach(index, i, page) {
        const struct slice name = slice_of(json_text(page, "@name"));
        if (name.size == 0 || name.size > PAGE_NAME_MAX || !slice_is_alphanumeric_or(name, "-_") ||
            find_page(index, name) != page)
            return false;
    }
    return true;
}

int nuget_link_vulnerability_pages(json_t *index, const char *base)
{
    json_t *page;
    size_t i;

    if (!is_valid_index(index))
        return -EBADMSG;
    json_array_foreach(index, i, page)
        if (json_object_set_new(page, "@id",
                                json_sprintf("%s/" NUGET_VULNERABILITIES "/" PAGES "%s.json", base,
                                             json_text(page, "@name"))) < 0)
            return -ENOMEM;
    return 0;
}

static int need_index(const struct request_run *run, const struct registry_root *resource,
                      json_t **index)
{
    struct cache_location location;
    int status = nuget_locate_link(run, slice_of(resource->url), &location);

    if (status == 0)
        status = request_need_json(run, &location, FRESHNESS_UNEXPIRED, index);
    if (status == 0 && !is_valid_index(*index))
        return request_refuse(run, REASON_REGISTRY_UNAVAILABLE,
                              "its index of vulnerabilities is not a list of named pages");
    return status;
}

static int need_page(const struct request_run *run, const json_t *page,
                     struct stored_document *document)
{
    struct cache_location location;
    const int status = nuget_locate_link(run, slice_of(json_text(page, "@id")), &location);

    return status < 0 ? status
                      : request_need_document(run, &location,
                                              &(struct fetch_options){.may_compress = true},
                                              FRESHNESS_UNEXPIRED, document);
}

static int serve_index(const struct request_run *run, json_t *index)
{
    CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(INDEX_SIZE_MAX);

    text.failed = nuget_link_vulnerability_pages(index, run->base) < 0;
    buffer_add_json_line(&text, index);
    return text.failed ? request_refuse(run, REASON_BUSY, NULL)
                       : request_serve_text(run, buffer_slice(&text), NUGET_JSON);
}

int nuget_serve_vulnerabilities(const struct request_run *run, struct slice path)
{
    const bool is_page = slice_strip_prefix(&path, PAGES);
    CLEANUP(json_release) json_t *index = NULL;
    struct stored_document document;
    struct registry_root resource;

    if (!slice_strip_suffix(&path, ".json") || (!is_page && !slice_is(path, "index")))
        return request_refuse_path(run);

    int status = nuget_need_resource(run, RESOURCE_VULNERABILITIES, &resource);
    if (status < 0 || (status = need_index(run, &resource, &index)) < 0)
        return status;
    if (!is_page)
        return serve_index(run, index);

    const json_t *page = find_page(index, path);
    if (!page)
        return request_refuse(run, REASON_NOT_IN_REGISTRY, NULL);
    status = need_page(run, page, &document);
    return status < 0 ? status : request_serve_object(run, &document.object, NUGET_JSON);
}

int nuget_warm_vulnerabilities(const struct request_run *run)
{
    CLEANUP(json_release) json_t *index = NULL;
    struct stored_document document;
    struct registry_root resource;
    int status = nuget_need_resource(run, RESOURCE_VULNERABILITIES, &resource);

    if (status < 0)
        return status == -ENOENT ? 0 : status;
    status = need_index(run, &resource, &index);
    for (size_t i = 0; status == 0 && i < json_array_size(index); i++)
        status = need_page(run, json_array_get(index, i), &document);
    return status;
}
