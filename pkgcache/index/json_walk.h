/*
 * Streams through a JSON object of any size, calling a visitor for each value. Can also write out
 * the values that the visitor keeps.
 */
#pragma once

#include "pkgcache/index/source_sink.h"

enum {
    WALK_KEYS_MAX = 6, /* deeper values are kept without being visited */
    WALK_KEY_MAX = 512,
};

enum json_step_kind {
    STEP_OPEN, /* the start of an object or an array */
    STEP_CLOSE,
    STEP_STRING,
    STEP_LITERAL, /* a number, true, false or null */
};

struct json_step {
    enum json_step_kind kind;
    unsigned depth; /* 0 for the top-level object */
    /* the path to the value; empty for an array index or a long key */
    struct slice keys[WALK_KEYS_MAX];
    /* a visitor may replace a value, or at STEP_CLOSE add members */
    struct slice text;
};

/* Returns whether to keep the value. The contents of a dropped value are not visited. */
typedef bool json_step_visitor(void *context, struct json_step *step);

struct json_walk {
    json_step_visitor *visit;
    void *context;
    bool may_be_compressed;
    struct index_sink *out; /* may be NULL */
    unsigned out_depth;     /* values at a smaller depth are not written */
};

MUST_CHECK int json_walk_run(struct index_source *source, const struct json_walk *walk,
                             struct error *error);

/* Whether the step's path is `keys`, a list separated by spaces, in which * matches any key. */
bool json_step_is_at(const struct json_step *step, const char *keys);
