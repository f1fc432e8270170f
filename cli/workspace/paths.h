/* Paths in a folder, which need not be UTF-8, and sets of them in JSON objects. */
#pragma once

#include <limits.h>

#include "lib/base/json.h"
#include "lib/base/text.h"
#include "lib/files/path.h"

#define PATH_LIST_MAX (256 * MIB) /* of paths with a NUL after each */

struct path {
    char text[PATH_MAX];
};

/* With a slash between them unless either is empty. Too long a path gives one that cannot exist. */
struct path path_join(const char *directory, struct slice rest);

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

static inline json_t *json_bytes(struct slice bytes)
{
    return json_stringn_nocheck(bytes.size ? bytes.data : "", bytes.size);
}

static inline json_t *set_find(const json_t *set, struct slice key)
{
    return json_object_getn(set, key.size ? key.data : "", key.size);
}

/* Takes the value. */
static inline void set_put(json_t *set, struct slice key, json_t *value)
{
    json_object_setn_new_nocheck(set, key.size ? key.data : "", key.size, value);
}

static inline void set_put_text(json_t *set, const char *key, const char *text)
{
    set_put(set, slice_of(key), json_bytes(slice_of(text)));
}

/* For JSON on a disk or in the API: a copy whose keys and strings are percent-encoded, and back. */
json_t *json_escape(const json_t *value);
json_t *json_unescape(const json_t *value);
