/*
 * Relative paths as they appear in archives, and ways to open them that cannot escape a directory.
 */
#pragma once

#include <sys/types.h>

#include "lib/base/buffer.h"
#include "lib/base/error.h"

enum {
    PATH_DEPTH_MAX = 128
};

/* Whether the path is relative and within the limits, with no empty, "." or ".." component. */
bool path_is_plain(struct slice path);

/* Sorts in depth-first order: a directory, then its contents, then its next sibling. */
int path_compare(struct slice a, struct slice b);

/* Whether `path` is `top` or below it. Every path is within "". */
bool path_is_within(struct slice path, struct slice top);

struct slice path_parent(struct slice path);
struct slice path_last(struct slice path);

/*
 * Whether a symlink at `path` stays inside the directory named by the first `floor` components of
 * `path`. ".." is allowed only at the start of the target, because after another symlink it could
 * lead anywhere.
 */
bool path_link_stays_inside(struct slice path, struct slice target, size_t floor);

/*
 * Opens `path` below `directory`, following no symlink in any component. "" is the directory
 * itself.
 */
MUST_CHECK int path_open(int directory, struct slice path, int flags, mode_t mode);

/*
 * Opens a directory like path_open(), creating any missing components. They belong to `owner`,
 * unless that is -1.
 */
MUST_CHECK int path_make_directories(int directory, struct slice path, uid_t owner, gid_t group);

/* Open or read a regular file in an untrusted tree. Symlinks resolve as if `root` were "/". */
MUST_CHECK int path_open_in_root(int root, const char *path);
MUST_CHECK int path_read_in_root(int root, const char *path, struct buffer *contents);
