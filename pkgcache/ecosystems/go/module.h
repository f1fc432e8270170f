/* The file formats of a Go module proxy. Items are keyed by version. */
#pragma once

#include "pkgcache/index/view.h"

transform_function go_build_list_catalog, go_build_info_catalog;
view_renderer go_render_list;

/* These add the "h1" hash that go.sum uses, for a module's zip and for a go.mod. */
MUST_CHECK int go_digest_zip(int file, struct checksums *sums);
MUST_CHECK int go_digest_mod(int file, struct checksums *sums);
