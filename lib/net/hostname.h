/* Host names. This module alone defines which are valid. */
#pragma once

#include "lib/base/slice.h"

enum {
    NAME_LENGTH_MAX = 253,
    NAME_LABEL_MAX = 63,
};

/* Lower-case ASCII without a trailing dot, made only by name_parse(). Length 0 means "no name". */
struct name {
    uint8_t length;
    char text[NAME_LENGTH_MAX + 2];
};

/*
 * Accepts labels of letters, digits, '-' and '_', in any case, and one optional trailing dot.
 * Rejects a numeric last label, because other software would treat the name as an IPv4 address.
 */
MUST_CHECK int name_parse(struct slice text, struct name *name);

static inline struct slice name_slice(const struct name *name)
{
    return (struct slice){name->text, name->length};
}

static inline bool name_equal(const struct name *a, const struct name *b)
{
    return slice_equal(name_slice(a), name_slice(b));
}
