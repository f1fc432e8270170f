/* Paths inside an archive, and opening them so that nothing leads out of a directory. */
#pragma once

#include <sys/types.h>

#include "lib/base/buffer.h"
#include "lib/base/error.h"

enum {
    PATH_DEPTH_MAX = 128
};

/* Relative, with no empty, "." or ".." component. */
bool path_is_plain(struct slice path);

/* The order of a walk: a directory, then all that it holds, then its next neighbour. */
int path_compare(struct slice a, struct slice b);

/* Whether it is `top` or below it. Everything is within "". */
bool path_is_within(struct slice path, struct slice top);

struct slice path_parent(struct slice path);
struct slice path_last(struct slice path);

/*
 * Whether a symbolic link at `path` leads nowhere above its first `floor` components. ".." may only
 * start the target, since after another link it could mean anything.
 */
bool path_link_stays_in(struct slice path, struct slice target, size_t floor);

/* Follows no link, in any component. "" is the directory itself. */
MUST_CHECK int path_open(int directory, struct slice path, int flags, mode_t mode);

/* Opens a directory in the same way. What is missing is made, for `owner` unless that is -1. */
MUST_CHECK int path_make(int directory, struct slice path, uid_t owner, gid_t group);

/* Of a regular file in a stranger's tree, whose links are followed as if `root` were "/". */
MUST_CHECK int path_open_in_root(int root, const char *path);
MUST_CHECK int path_read_in_root(int root, const char *path, struct buffer *contents);
