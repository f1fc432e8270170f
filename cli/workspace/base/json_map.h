/* JSON objects as maps and sets whose keys are any bytes, since a path need not be UTF-8. */
#pragma once

#include "lib/base/json.h"

static inline json_t *json_bytes(struct slice bytes)
{
    return json_stringn_nocheck(bytes.size ? bytes.data : "", bytes.size);
}

static inline json_t *map_find(const json_t *map, struct slice key)
{
    return json_object_getn(map, key.size ? key.data : "", key.size);
}

/* Takes the value. */
static inline void map_put(json_t *map, struct slice key, json_t *value)
{
    json_object_setn_new_nocheck(map, key.size ? key.data : "", key.size, value);
}

static inline void map_put_text(json_t *map, const char *key, const char *text)
{
    map_put(map, slice_of(key), json_bytes(slice_of(text)));
}

/* For JSON on a disk or in the API: a copy whose keys and strings are percent-encoded, and back. */
json_t *json_escape(const json_t *value);
json_t *json_unescape(const json_t *value);
