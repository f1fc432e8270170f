/* Paths in a folder, which need not be UTF-8, and lists of such paths. */
#pragma once

#include <limits.h>

#include "cli/workspace/base/json_map.h"
#include "lib/base/text.h"
#include "lib/files/path.h"

#define PATH_LIST_MAX (256 * MIB) /* bytes in a list of NUL-terminated paths */

struct path_buffer {
    char text[PATH_MAX];
};

/*
 * Joins with a slash, unless either part is empty. On overflow, returns a path that cannot exist.
 */
struct path_buffer path_join(const char *directory, struct slice rest);

/* Prefixes a relative path with the working directory. Does not resolve symlinks. */
struct path_buffer path_make_absolute(const char *path);

/* Returns `path` relative to `top`. The path must be within `top`. */
static inline struct slice path_below(struct slice path, struct slice top)
{
    return slice_skip(path, top.size > 0 ? top.size + 1 : 0);
}

static inline void path_list_add(struct buffer *list, struct slice path)
{
    buffer_add(list, path);
    buffer_add_integer(list, 0, 1);
}
