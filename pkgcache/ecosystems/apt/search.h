/* Finds the index that lists a requested .deb or source file, and serves the file. */
#pragma once

#include "pkgcache/request/handler.h"

MUST_CHECK int search_serve_package(const struct request_run *run);
