/* What a Go module proxy serves. Items are keyed by version. */
#pragma once

#include "pkgcache/index/view.h"

deriver go_catalogue_list, go_catalogue_info;
renderer go_render_list;

/* Each adds the "h1" of go.sum: that of a module's zip, and that of a go.mod. */
MUST_CHECK int go_measure_zip(int file, struct checksums *sums);
MUST_CHECK int go_measure_mod(int file, struct checksums *sums);

/* In paths a capital is "!" and its small letter. Each is false for what cannot be turned. */
bool go_escape(struct slice text, struct package_name *escaped);
bool go_unescape(struct slice escaped, struct package_name *text);
