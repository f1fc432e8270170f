/* The lists that a Go module proxy serves, and the index of its checksum database. */
#pragma once

#include "pkgcache/index/view.h"

/*
 * Items are keyed by version. A list's items have no dates, and the version that Go likes best
 * comes last. The one item of a .info has the commit's time as its `extra`.
 */
transform_function go_build_list_catalog, go_build_info_catalog;
view_renderer go_render_list;

struct go_index_entry {
    struct package_name name, version; /* escaped, as in a URL */
    uint64_t time_us;
};

/* Reads one line of the index. Returns false if it is malformed. */
bool go_read_index_entry(struct slice line, struct go_index_entry *entry);
