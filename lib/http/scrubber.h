/*
 * Replaces some texts in a stream, however the stream is cut. No I/O. An end that may be the start
 * of one of them is held until the rest has come.
 */
#pragma once

#include "lib/base/buffer.h"

enum {
    SCRUBBER_PATTERNS_MAX = 64,
    /* Less than this of a text says little about it, and is too common an ending to wait for. */
    SCRUBBER_TELLING_SIZE = 4,
};

struct scrubber {
    struct buffer pairs; /* each text and its replacement, after a length of two bytes */
    size_t count;
    bool keeps_size; /* a replacement is cut or padded, for a stream whose framing counts bytes */
    struct buffer held;
    size_t flushed; /* how much of `held` has gone out all the same */
};

void scrubber_init(struct scrubber *scrubber);
void scrubber_free(struct scrubber *scrubber);
MUST_CHECK int scrubber_add(struct scrubber *scrubber, struct slice pattern,
                            struct slice replacement);

/* A failure shows in `out`. */
void scrubber_feed(struct scrubber *scrubber, struct slice data, struct buffer *out);
/* Lets go of what is held if it is not telling, for a stream that has paused. */
void scrubber_relent(struct scrubber *scrubber, struct buffer *out);
/* The stream has ended, and another may begin. */
void scrubber_finish(struct scrubber *scrubber, struct buffer *out);

bool scrubber_finds(const struct scrubber *scrubber, struct slice data);
