/*
 * Reads and filters a packument, npm's document of all versions of a package. Items are keyed by
 * version, and `extra` holds the version's dist-tags, each followed by a space.
 */
#pragma once

#include "pkgcache/index/view.h"

transform_function npm_build_catalog;

/*
 * npm_render_manifest() writes the one version that the view's `detail` names, which may be
 * "latest".
 */
view_renderer npm_render_packument, npm_render_manifest, npm_render_tags;

bool npm_has_tag(const struct catalog_item *item, struct slice tag);
