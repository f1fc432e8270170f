/* A Packages or Sources index. Items are keyed by their paths, and `extra` is the architecture. */
#pragma once

#include "pkgcache/index/catalog.h"

/* The index may be compressed. Entries with no SHA-256 are left out. */
deriver apt_catalogue;
