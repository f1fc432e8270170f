/*
 * Methods and paths, as rules see them. No I/O.
 *
 * Origins differ in how they read a path: some take %2F or a backslash for a slash, cut a segment
 * at ';', merge slashes, or ignore case. Each such habit that a path or a rule leaves room for is a
 * bit of a reading, and a request must pass under every combination of them.
 */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/error.h"

enum {
    PATH_EVALUATED_MAX = 4096,
    PATH_PATTERN_MAX = 256,
};

/* A set of methods has a bit for each. This is the bit of every method that has no name here. */
#define METHOD_OTHER (1U << 31)

/* In any letter case, since a lenient origin takes "delete" for the real thing. */
uint32_t method_find(struct slice name);
/* Adds those of a list with commas. "*" adds none, and an empty set stands for all. */
MUST_CHECK int methods_parse(struct slice list, uint32_t *methods, struct error *error);
void methods_format(uint32_t methods, struct buffer *out);

enum path_normalisation {
    NORMALISE_SLASHES = 1 << 0,
    NORMALISE_PARAMETERS = 1 << 1,
    NORMALISE_MERGE_SLASHES = 1 << 2,
    NORMALISE_CASE = 1 << 3,
    NORMALISE_ALL = (1 << 4) - 1,
};

/*
 * Undoes the escapes, and returns the readings that could make a difference. Fails with -EINVAL for
 * what no reading makes safe: a dot segment, a control, a broken or double escape, bytes that are
 * not UTF-8.
 */
MUST_CHECK int path_decode(struct slice raw, struct buffer *decoded);
void path_normalise(struct slice decoded, unsigned normalisation, struct buffer *out);

/* Checks a rule's path: `*` stands for any text within a segment, and `**` for any segments. */
MUST_CHECK int path_check_pattern(struct slice raw, struct error *error);
/* Higher for one with more of its text spelt out. */
uint16_t path_rank(struct slice pattern);

/* One reading of one request. */
struct request_view {
    uint32_t method;
    struct slice path; /* from path_normalise() */
    unsigned normalisation;
};

bool path_matches(struct slice decoded_pattern, const struct request_view *request);
