/* Finds a package's file in the indexes that vouch for it, and serves it. */
#pragma once

#include "pkgcache/ecosystem.h"

MUST_CHECK int search_serve_package(const struct wanted *wanted);
