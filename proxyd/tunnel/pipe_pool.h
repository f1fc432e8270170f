/* The pipes that splice needs. A tunnel holds one only while it has bytes that it cannot yet write.
 */
#pragma once

#include "lib/base/macros.h"

#define PIPE_SIZE MIB

enum {
    /* For all workers together. An unprivileged user gets 64 of that size, and then tiny ones. */
    PIPES_MAX = 56
};

struct pipe {
    int ends[2]; /* -1 until it is first used */
    struct pipe *next_free;
};

struct pipes {
    struct pipe all[PIPES_MAX];
    struct pipe *free;
};

void pipes_init(struct pipes *pipes, size_t count);

/* NULL if none is to be had. */
struct pipe *pipes_take(struct pipes *pipes);
/* One that is not empty is destroyed, so that its bytes can reach nobody else. */
void pipes_return(struct pipes *pipes, struct pipe *pipe, bool empty);
