/* Going through a JSON object of any size, and perhaps writing out what is kept of it. */
#pragma once

#include "pkgcache/index/flow.h"

enum {
    WALK_KEYS_MAX = 6, /* nothing deeper is visited, and all of it is kept */
    WALK_KEY_MAX = 512,
};

enum step_kind {
    STEP_OPEN, /* of an object or an array */
    STEP_CLOSE,
    STEP_STRING,
    STEP_BARE, /* a number, true, false or null */
};

struct step {
    enum step_kind kind;
    unsigned depth;                   /* 0 for the whole */
    struct slice keys[WALK_KEYS_MAX]; /* that lead here; empty in an array, and if too long */
    struct slice text;                /* a visitor may replace it, or at a close set more members */
};

/* Returns whether to keep the value. One that is not kept is not entered. */
typedef bool step_visitor(void *context, struct step *step);

struct walk {
    step_visitor *visit;
    void *context;
    bool may_be_packed;
    struct sink *out;   /* may be NULL */
    unsigned out_depth; /* what is less deep than this is not written */
};

MUST_CHECK int walk_json(struct source *source, const struct walk *walk, struct error *error);

/* Whether the keys are these, with spaces between them. A star stands for any. */
bool step_is_at(const struct step *step, const char *keys);
