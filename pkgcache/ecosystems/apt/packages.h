/*
 * Catalogs a Packages or Sources index. An item's key is its path, and `extra` is its architecture.
 */
#pragma once

#include "pkgcache/index/catalog.h"

/* The index may be compressed. Entries with no SHA-256 are left out. */
transform_function apt_build_catalog;
