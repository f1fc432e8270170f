/* npm's document of all of a package's versions. Items are keyed by version, and `extra` has their
 * tags, each with a space after it. */
#pragma once

#include "pkgcache/index/view.h"

deriver npm_catalogue;

/* The second writes the manifest of the view's `detail`: a version, or "latest". */
renderer npm_render_packument, npm_render_manifest;

/* The name without its scope. */
static inline struct slice npm_short_name(struct slice name)
{
    slice_cut_last(name, '/', NULL, &name);
    return name;
}

bool npm_has_tag(const struct item *item, struct slice tag);
