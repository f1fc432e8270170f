/* Parses a Range field that asks for a single byte range (RFC 9110 section 14). */
#pragma once

#include "lib/base/slice.h"

struct http_range {
    uint64_t start, end; /* `end` is one past the last byte */
};

/*
 * `size` is the size of the file. Fails with -ERANGE if the range starts beyond its end. Fails with
 * -EINVAL for any other value, including several ranges; the caller should then send the whole
 * file.
 */
MUST_CHECK int http_range_parse(struct slice value, uint64_t size, struct http_range *range);
