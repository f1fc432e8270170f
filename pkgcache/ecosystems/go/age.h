/* Finds a time of publication for a version of a module, which its author cannot set. */
#pragma once

#include "pkgcache/request/handler.h"

struct go_version {
    const char *name;            /* escaped, as in a URL */
    struct package_name version; /* likewise */
    struct cache_location zip, mod;
    /* A stored zip's key ends in the bare version, which an offline view matches to its item. */
    struct cache_location stored_zip;
};

/* `version` is not escaped. Returns false if it is too long. */
bool go_version_locate(struct go_version *files, const struct request_run *run,
                       const char *escaped_name, struct slice version);

/* Whether the dates stored with this file are all that the sandbox's min_age needs. */
bool go_stored_date_suffices(const struct request_run *run, const struct cache_location *location);

/*
 * Sets the `published_us` of the item of a .info, or leaves it 0 if nothing tells. Fails only with
 * -EAGAIN.
 */
MUST_CHECK int go_find_date(const struct request_run *run, const struct go_version *files,
                            struct catalog_item *info);
