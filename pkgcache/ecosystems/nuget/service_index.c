#include "pkgcache/ecosystems/nuget/service_index.h"

#include "pkgcache/ecosystems/nuget/documents.h"

#define SERVICE_INDEX_MAX (64 * KIB)

static const struct {
    const char *path;
    const char *types; /* best first: older registrations leave out SemVer 2 versions */
} resources[RESOURCE_COUNT] = {
    [RESOURCE_PACKAGES] = {NUGET_PACKAGES "/", "PackageBaseAddress/3.0.0"},
    [RESOURCE_REGISTRATIONS] = {NUGET_REGISTRATIONS "/",
                                "RegistrationsBaseUrl/3.6.0 RegistrationsBaseUrl/3.4.0 "
                                "RegistrationsBaseUrl/3.0.0-rc RegistrationsBaseUrl/3.0.0-beta "
                                "RegistrationsBaseUrl"},
    [RESOURCE_SEARCH] = {NUGET_SEARCH, "SearchQueryService/3.5.0 SearchQueryService/3.0.0-rc "
                                       "SearchQueryService/3.0.0-beta SearchQueryService"},
    [RESOURCE_VULNERABILITIES] = {NUGET_VULNERABILITIES "/index.json", "VulnerabilityInfo/6.7.0"},
};

/* `types` is one type, or an array of them. */
static bool has_type(const json_t *types, struct slice wanted)
{
    const json_t *type;
    size_t i;

    json_array_foreach(types, i, type)
        if (slice_equal(json_slice(type), wanted))
            return true;
    return slice_equal(json_slice(types), wanted);
}

int nuget_find_resource(const json_t *index, enum nuget_resource resource,
                        struct registry_root *found)
{
    const json_t *each;
    size_t i;

    for (struct slice rest = slice_of(resources[resource].types), type;
         slice_next_word(&rest, &type);)
        json_array_foreach(json_object_get(index, "resources"), i, each)
            if (has_type(json_object_get(each, "@type"), type))
                return registry_root_parse(slice_of(json_text(each, "@id")), found,
                                           &(struct error){0});
    return -ENOENT;
}

void nuget_write_service_index(const json_t *index, const char *base, struct buffer *out)
{
    CLEANUP(json_release) json_t *own = json_pack("{ss s[]}", "version", "3.0.0", "resources");
    struct registry_root found;

    for (enum nuget_resource resource = 0; resource < RESOURCE_COUNT; resource++) {
        /* One with a bad URL stays listed, so that a client reports it instead of doing without. */
        if (nuget_find_resource(index, resource, &found) == -ENOENT)
            continue;
        for (struct slice rest = slice_of(resources[resource].types), type;
             slice_next_word(&rest, &type);)
            out->failed |= json_array_append_new(json_object_get(own, "resources"),
                                                 json_pack("{ss++ ss%}", "@id", base, "/",
                                                           resources[resource].path, "@type",
                                                           type.data, type.size)) < 0;
    }
    buffer_add_json_line(out, own);
}

/* A feed with no base address for packages is of no use, whichever resource is wanted. */
static int need_index(const struct request_run *run, json_t **index)
{
    const struct cache_location location = request_locate(run, NUGET_SERVICE_INDEX);
    const int status = request_need_json(run, &location, FRESHNESS_UNEXPIRED, index);
    struct registry_root found;

    if (status == -ENOENT)
        return request_refuse(run, REASON_REGISTRY_UNAVAILABLE,
                              "it has no " NUGET_SERVICE_INDEX ", so it is not a V3 feed");
    if (status == 0 && nuget_find_resource(*index, RESOURCE_PACKAGES, &found) < 0)
        return request_refuse(run, REASON_REGISTRY_UNAVAILABLE,
                              "its " NUGET_SERVICE_INDEX " gives no URL for PackageBaseAddress");
    return status;
}

int nuget_need_resource(const struct request_run *run, enum nuget_resource resource,
                        struct registry_root *found)
{
    CLEANUP(json_release) json_t *index = NULL;
    int status = need_index(run, &index);

    if (status < 0)
        return status;
    status = nuget_find_resource(index, resource, found);
    if (status == -ENOENT)
        return request_refuse(run, REASON_NOT_IN_REGISTRY, "the feed has no such resource");
    return status < 0 ? request_refuse(run, REASON_REGISTRY_UNAVAILABLE,
                                       "its " NUGET_SERVICE_INDEX " has a bad URL")
                      : 0;
}

int nuget_serve_service_index(const struct request_run *run)
{
    CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(SERVICE_INDEX_MAX);
    CLEANUP(json_release) json_t *index = NULL;
    const int status = need_index(run, &index);

    if (status < 0)
        return status;
    nuget_write_service_index(index, run->base, &text);
    return text.failed ? request_refuse(run, REASON_BUSY, NULL)
                       : request_serve_text(run, buffer_slice(&text), NUGET_JSON);
}

int nuget_locate_link(const struct request_run *run, struct slice url,
                      struct cache_location *location)
{
    struct url parsed;

    if (url.size >= URL_MAX || url_parse(url, &parsed) < 0 ||
        !slice_is_alphanumeric_or(parsed.path, "/._-~+:%@?&=") ||
        !TEXT_FORMAT(location->key, "%s %.*s", run->registry->name, SLICE_ARGS(url)))
        return request_refuse(run, REASON_REGISTRY_UNAVAILABLE, "its index has a bad URL");
    return 0;
}
