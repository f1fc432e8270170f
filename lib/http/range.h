/* The Range field (RFC 9110 section 14), for one range of bytes. */
#pragma once

#include "lib/base/slice.h"

struct http_range {
    uint64_t start, end; /* `end` is one past the last byte */
};

/*
 * Fails with -ERANGE if it lies beyond a file of that size. Fails with -EINVAL for anything else,
 * several ranges included, and then the whole file is the right answer.
 */
MUST_CHECK int http_range_parse(struct slice value, uint64_t size, struct http_range *range);
