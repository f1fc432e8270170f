/*
 * JSON objects used as maps and sets with arbitrary bytes as keys, since a path need not be UTF-8.
 */
#pragma once

#include "lib/formats/json.h"

static inline json_t *json_bytes(struct slice bytes)
{
    return json_stringn_nocheck(bytes.size ? bytes.data : "", bytes.size);
}

static inline json_t *map_find(const json_t *map, struct slice key)
{
    return json_object_getn(map, key.size ? key.data : "", key.size);
}

/* Takes ownership of `value`. */
static inline void map_put(json_t *map, struct slice key, json_t *value)
{
    json_object_setn_new_nocheck(map, key.size ? key.data : "", key.size, value);
}

static inline void map_put_text(json_t *map, const char *key, const char *text)
{
    map_put(map, slice_of(key), json_bytes(slice_of(text)));
}

/*
 * json_escape() returns a copy with percent-encoded keys and strings, which is valid JSON for a
 * file or the API. json_unescape() returns a decoded copy.
 */
json_t *json_escape(const json_t *value);
json_t *json_unescape(const json_t *value);
