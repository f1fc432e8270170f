/*
 * Remembers where ordinary hosts have redirected a sandbox's requests for packages. A blob store's
 * URL names no package, so this is how the request for it comes under the same rules.
 */
#pragma once

#include "lib/package/layout.h"
#include "proxyd/core/flow.h"

/* `host` and `path` are the request's, to which `location` may be relative. `redirects` starts
 * zeroed. */
void package_redirects_add(struct table *redirects, const struct flow_info *flow,
                           const struct authority *host, struct slice path, struct slice location,
                           const struct layout_match *match);

/* `target` is the request's path and query. */
bool package_redirects_find(const struct table *redirects, const struct flow_info *flow,
                            const struct authority *host, struct slice target,
                            struct layout_match *match);
