/* The ids of sandboxes, tokens, approvals, snapshots and volumes, such as "sb-4f1c9a7e02d3". */
#pragma once

#include "lib/base/hash.h"
#include "lib/base/text.h"

enum {
    ID_DIGITS = 12
};

static inline void id_make(char *out, size_t size, const char *prefix)
{
    text_format(out, size, "%s-%0*llx", prefix, ID_DIGITS,
                (unsigned long long)random_number() >> (64 - 4 * ID_DIGITS));
}

static inline bool id_is_sandbox(const char *text)
{
    struct slice rest = slice_of(text);
    return slice_strip_prefix(&rest, "sb-") && rest.size == ID_DIGITS &&
           strspn(rest.data, "0123456789abcdef") == rest.size;
}
