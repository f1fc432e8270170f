/*
 * The compact index. Each of its files has a head that ends with the line "---", and then these:
 *
 *     /info/NAME    VERSION[-PLATFORM] DEPENDENCIES|checksum:SHA256,created_at:TIME,...
 *     /versions     NAME VERSIONS MD5_OF_ITS_INFO
 */
#pragma once

#include "pkgcache/index/view.h"

#define COMPACT_INDEX_EMPTY "---\n"

/* Items are keyed by VERSION[-PLATFORM]. One that has no date is a PART_MENTION. */
transform_function rubygems_build_catalog;
view_renderer rubygems_render_info;

/* Makes a keyed file of the names in /versions, with empty values. */
transform_function rubygems_list_names;
/* Copies /versions with an MD5 that no file has. */
transform_function rubygems_blank_checksums;
