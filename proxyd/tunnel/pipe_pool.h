/*
 * The pipes that splice() needs. A tunnel holds one only while it has bytes that it cannot write.
 */
#pragma once

#include "lib/base/macros.h"

#define PIPE_SIZE MIB

enum {
    /* For all workers together. Linux gives an unprivileged user 64 such pipes, then tiny ones. */
    PIPES_MAX = 56
};

struct pooled_pipe {
    int ends[2]; /* -1 until the first use */
    struct pooled_pipe *next_free;
};

struct pipe_pool {
    struct pooled_pipe all[PIPES_MAX];
    struct pooled_pipe *free;
};

void pipe_pool_init(struct pipe_pool *pool, size_t count);

/* Returns NULL if all are in use, or if a pipe cannot be created. */
struct pooled_pipe *pipe_pool_take(struct pipe_pool *pool);
/* A pipe that is not empty is closed, so that its bytes cannot reach another connection. */
void pipe_pool_return(struct pipe_pool *pool, struct pooled_pipe *pipe, bool is_empty);
