/* Reads a package's own file, which is a zip archive. */
#pragma once

#include "pkgcache/fetch/job.h"
#include "pkgcache/index/contents.h"

/* Adds CHECKSUM_NUGET, the `contentHash` of a lockfile. Fails if the file is no zip archive. */
MUST_CHECK int nuget_hash_content(struct index_source *file, struct checksums *sums);
digest_function nuget_digest_package;

contents_function nuget_examine;
