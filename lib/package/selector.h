/* Selects packages in rules and queries: "npm:@acme/a*", "pypi:requests<2.32", or a purl. */
#pragma once

#include "lib/package/range.h"

enum {
    SELECTOR_RANGE_MAX = 256
};

struct package_selector {
    enum ecosystem ecosystem;
    struct package_name glob;       /* normalised */
    char range[SELECTOR_RANGE_MAX]; /* empty for every version */
};

/* On failure, the error tells the user how to write the selector. */
MUST_CHECK int selector_parse(struct slice text, struct package_selector *selector,
                              struct error *error);

/* If `version` is empty, only a selector without a range matches. */
bool selector_matches(const struct package_selector *selector, enum ecosystem ecosystem,
                      struct slice name, struct slice version);

/*
 * A query is a selector, a full purl, or a selector without an ecosystem, which matches in any
 * ecosystem.
 */
MUST_CHECK int selector_check_query(struct slice query, struct error *error);
bool selector_query_matches(struct slice query, struct slice purl);
