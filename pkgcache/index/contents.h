/*
 * Examines a package's own file for its licence and its install scripts, because an index may not
 * say, or may say something else. This runs on a helper thread.
 */
#pragma once

#include "lib/package/license/license.h"
#include "pkgcache/index/catalog.h"

struct package_contents {
    struct buffer license; /* an SPDX expression; see license_append() */
    bool runs_code;
};

/* Fails if the file cannot be understood. It then counts as running code. */
typedef int contents_function(struct slice file, struct package_contents *contents);

struct archive_member;

/* Gets each member of an archive. A result other than 0 ends the walk, and is returned by it. */
typedef int member_visitor(void *context, struct slice name, struct archive_member *member);

/* Walks a zip, an ar archive, or a tar that may be compressed with gzip, bzip2 or Zstandard. */
MUST_CHECK int contents_walk(struct slice archive, member_visitor *visit, void *context);
/* Walks a member that is itself such a tar, without holding it in memory. */
MUST_CHECK int contents_walk_member(struct archive_member *member, member_visitor *visit,
                                    void *context);

/* Whether the member is a symbolic or a hard link. */
bool contents_is_link(const struct archive_member *member);

/* Each reads the member into `out`, which the caller frees. The second also decompresses it. */
MUST_CHECK int contents_read(struct archive_member *member, struct buffer *out);
MUST_CHECK int contents_unpack(struct archive_member *member, struct buffer *out);

/*
 * Whether the member is `wanted` once its top directory is stripped, as installers do. Case is
 * ignored, and so are "." and empty segments.
 */
bool contents_is_below_top(struct slice name, const char *wanted);
