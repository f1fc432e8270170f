/*
 * All that one kind of registry has to supply, and what it may ask for.
 *
 * Its `advance` is written as if nothing ever had to wait. Each call below gives its result at
 * once, or returns -EAGAIN, which `advance` passes up. When the wait is over `advance` runs again
 * from the top, and this time gets further. So an ecosystem keeps no state and has no callbacks.
 * Any other failure has been described in the request, and refuses it if it is passed up.
 */
#pragma once

#include "pkgcache/job.h"

struct request;

/* What a guest has asked for. */
struct wanted {
    struct request *request;
    struct store *store;
    const struct registry_root *root;
    struct slice path; /* below the root, decoded, and checked by package_path_is_valid() */
};

struct ecosystem_calls {
    /* Ends with request_serve(), or with a failure. */
    int (*advance)(const struct wanted *wanted);
};

extern const struct ecosystem_calls apt_ecosystem;

struct location {
    char url[URL_MAX];
};

struct location request_locate(const struct wanted *wanted, struct slice path);

enum freshness {
    FRESH_AT_HAND, /* as below, but fails with -ENOENT rather than fetch */
    FRESH_AS_SEEN, /* the version that this sandbox has, else the stored one, else fetched */
    FRESH_NOW,     /* as upstream has it now; the stored one if upstream is down or slow */
};

/* A file that changes under its URL. Fails with -ENOENT if the registry does not have it. */
MUST_CHECK int request_need_document(struct request *request, const char *url,
                                     enum freshness freshness, struct object *object);
/* Has a file of known digest in the store. Fails with -ENOENT in the same way. */
MUST_CHECK int request_need_object(struct request *request, const char *url,
                                   const struct object *object);
/* What `derive` makes of a stored file. `kind` names the result's format and its version. */
MUST_CHECK int request_need_derived(struct request *request, const char *kind,
                                    const struct object *source, job_deriver *derive,
                                    struct object *derived);
bool request_has_derived(struct request *request, const char *kind, const struct object *source);
MUST_CHECK int request_map(struct request *request, const struct object *object,
                           struct slice *mapping);

/* Makes it a request for a package, which is recorded whatever comes of it. */
void request_name_package(struct request *request, const char *purl);

/* From the store, or as it arrives. */
MUST_CHECK int request_serve(struct request *request, const char *url, const struct object *object);
/* The present version, which FRESH_AS_SEEN then stands for. */
MUST_CHECK int request_serve_document(struct request *request, const char *url);
MUST_CHECK int request_refuse(struct request *request, enum reason reason, const char *detail);
