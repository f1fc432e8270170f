/*
 * Finds attempts to make an origin act on another method or path than the one that the rules saw.
 * Web frameworks take such overrides from headers, and from a `_method` parameter in the query or
 * the body. No I/O.
 */
#pragma once

#include "lib/http/head.h"

bool override_in_head(const struct http_head *request);

enum {
    OVERRIDE_NAME_MAX = 256 /* enough for any override's name, with every byte escaped twice */
};

enum override_body_format {
    OVERRIDE_BODY_NONE, /* no framework reads parameters from it */
    OVERRIDE_BODY_FORM,
    OVERRIDE_BODY_MULTIPART,
    OVERRIDE_BODY_JSON,
};

/* Reads a body in pieces of any size. Set `format`, and zero the rest. */
struct override_scanner {
    enum override_body_format format;
    char text[OVERRIDE_NAME_MAX]; /* the start of the current name or line */
    size_t size;
    bool is_skipping;           /* in a value, of which nothing is kept */
    bool in_string, is_escaped; /* these and `depth` are for JSON */
    size_t depth;
};

enum override_body_format override_body_format(const struct http_head *request);

/* Returns true at the piece that completes an override's name. `is_last` ends the body. */
bool override_scan(struct override_scanner *scanner, struct slice piece, bool is_last);
