/*
 * Reads the licence and the install scripts from a manifest: a tarball's package.json, or the copy
 * of it in a packument.
 */
#pragma once

#include "pkgcache/index/contents.h"
#include "pkgcache/index/json_walk.h"

struct npm_manifest {
    struct buffer license; /* the caller supplies it */
    bool has_license_field;
    bool runs_code;
};

/*
 * Takes one step of a walk in which the manifest's own object is at `depth`. Returns whether the
 * step is in a field that matters here.
 */
bool npm_manifest_visit(struct npm_manifest *manifest, const struct json_step *step,
                        unsigned depth);

contents_function npm_examine;
