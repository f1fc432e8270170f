/* A repository's list of tags. */
#pragma once

#include "pkgcache/request/handler.h"

/* Joins all of the registry's pages into one answer. */
MUST_CHECK int oci_serve_tags(const struct request_run *run, struct slice name);
