/*
 * A feed's service index gives the URLs of its resources, which may be on any path or host. Guests
 * get a service index of the gateway's own, whose resources all lie below the registry's root.
 */
#pragma once

#include "lib/formats/json.h"
#include "pkgcache/request/handler.h"

enum nuget_resource {
    RESOURCE_PACKAGES,
    RESOURCE_REGISTRATIONS,
    RESOURCE_SEARCH,
    RESOURCE_VULNERABILITIES,
    RESOURCE_COUNT,
};

/* Fails with -ENOENT if the index lacks the resource, or with -EINVAL if its URL is not usable. */
MUST_CHECK int nuget_find_resource(const json_t *index, enum nuget_resource resource,
                                   struct registry_root *found);
/* Writes the guests' service index. It has those resources that the feed's own index has. */
void nuget_write_service_index(const json_t *index, const char *base, struct buffer *out);

MUST_CHECK int nuget_need_resource(const struct request_run *run, enum nuget_resource resource,
                                   struct registry_root *found);
MUST_CHECK int nuget_serve_service_index(const struct request_run *run);

/* Checks a URL that one of the feed's documents gave, and makes a location of it. */
MUST_CHECK int nuget_locate_link(const struct request_run *run, struct slice url,
                                 struct cache_location *location);
