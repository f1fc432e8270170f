#include "proxyd/tunnel/pipe_pool.h"

#include <fcntl.h>
#include <unistd.h>

#include "lib/base/file.h"

void pipe_pool_init(struct pipe_pool *pool, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        pool->all[i].ends[0] = pool->all[i].ends[1] = -1;
        pipe_pool_return(pool, &pool->all[i], true);
    }
}

struct pooled_pipe *pipe_pool_take(struct pipe_pool *pool)
{
    struct pooled_pipe *pipe = pool->free;

    if (!pipe)
        return NULL;
    if (pipe->ends[0] < 0) {
        if (pipe2(pipe->ends, O_NONBLOCK | O_CLOEXEC) < 0)
            return NULL;
        fcntl(pipe->ends[0], F_SETPIPE_SZ, PIPE_SIZE); /* on failure, the default size works too */
    }
    pool->free = pipe->next_free;
    return pipe;
}

void pipe_pool_return(struct pipe_pool *pool, struct pooled_pipe *pipe, bool is_empty)
{
    if (!is_empty) {
        fd_close(&pipe->ends[0]);
        fd_close(&pipe->ends[1]);
    }
    pipe->next_free = pool->free;
    pool->free = pipe;
}
