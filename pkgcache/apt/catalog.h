/*
 * A Packages or Sources index, made quick to search: a count, that many offsets in the order of
 * their files' paths, and the entries that the offsets point to.
 */
#pragma once

#include "lib/base/buffer.h"
#include "pkgcache/store.h"

/* A change of format needs a new name, and old catalogs then age out of the cache. */
#define CATALOG_KIND "apt-catalog-1"

struct catalog_item {
    struct slice path, name, version, architecture;
    struct object object;
};

/* From an index that may be compressed. Entries with no SHA-256 are left out. */
MUST_CHECK int catalog_build(struct slice index, struct buffer *out, struct error *error);

/* The item borrows from the catalog. */
bool catalog_find(struct slice catalog, struct slice path, struct catalog_item *item);
