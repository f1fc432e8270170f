/* Sizes and durations as people write them. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/slice.h"

/* "512", "10GB" (powers of 1000), "10GiB" or "10G" (powers of 1024), "1.5 MiB". */
MUST_CHECK int units_parse_size(struct slice text, uint64_t *bytes, struct error *error);

/* "250ms", "30s", "90m", "2h", "3d", "1w", or several in a row. A bare number is seconds. */
MUST_CHECK int units_parse_duration(struct slice text, uint64_t *ms, struct error *error);

struct units_text {
    char text[24];
};

struct units_text units_format_size(uint64_t bytes);
struct units_text units_format_duration(uint64_t ms);
