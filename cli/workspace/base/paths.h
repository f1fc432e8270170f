/* Paths in a folder, which need not be UTF-8, and lists of them. */
#pragma once

#include <limits.h>

#include "cli/workspace/base/json_map.h"
#include "lib/base/text.h"
#include "lib/files/path.h"

#define PATH_LIST_MAX (256 * MIB) /* of paths with a NUL after each */

struct path_buffer {
    char text[PATH_MAX];
};

/* With a slash between them unless either is empty. Too long a path gives one that cannot exist. */
struct path_buffer path_join(const char *directory, struct slice rest);

/* Of a path that is within `top`. */
static inline struct slice path_below(struct slice path, struct slice top)
{
    return slice_skip(path, top.size > 0 ? top.size + 1 : 0);
}

static inline void path_list_add(struct buffer *list, struct slice path)
{
    buffer_add(list, path);
    buffer_add_integer(list, 0, 1);
}
