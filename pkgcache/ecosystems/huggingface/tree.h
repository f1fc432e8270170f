/*
 * Listings of a commit's files, made from its catalog. They leave out the Hub's "xetHash", so that
 * clients download whole files, which can be verified and cached.
 */
#pragma once

#include "pkgcache/index/catalog.h"

/*
 * The source of each is a catalog, and the `name` is a folder's path or empty. The first lists what
 * is directly in the folder, and the second all that is below it.
 */
transform_function hub_list_folder, hub_list_recursively;

/* Appends a file's or a folder's entry. */
void hub_describe_item(const struct catalog_item *item, struct buffer *out);
