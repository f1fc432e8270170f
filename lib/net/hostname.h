/* Host names. This module alone defines which are valid. */
#pragma once

#include "lib/base/slice.h"

enum {
    HOSTNAME_LENGTH_MAX = 253,
    HOSTNAME_LABEL_MAX = 63,
};

/*
 * Lower-case ASCII without a trailing dot, made only by hostname_parse(). Length 0 means "no name".
 */
struct hostname {
    uint8_t length;
    char text[HOSTNAME_LENGTH_MAX + 2];
};

/*
 * Accepts labels of letters, digits, '-' and '_', in any case, and one optional trailing dot.
 * Rejects a numeric last label, because other software would treat the name as an IPv4 address.
 */
MUST_CHECK int hostname_parse(struct slice text, struct hostname *name);

static inline struct slice hostname_slice(const struct hostname *name)
{
    return (struct slice){name->text, name->length};
}

static inline bool hostname_equal(const struct hostname *a, const struct hostname *b)
{
    return slice_equal(hostname_slice(a), hostname_slice(b));
}

/* Whether the name is `domain` or lies below it. */
static inline bool hostname_is_within(const struct hostname *name, const char *domain)
{
    struct slice labels = hostname_slice(name);

    return slice_strip_suffix(&labels, domain) &&
           (labels.size == 0 || slice_ends_with(labels, "."));
}
