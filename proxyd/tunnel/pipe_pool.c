#include "proxyd/tunnel/pipe_pool.h"

#include <fcntl.h>
#include <unistd.h>

#include "lib/base/file.h"

void pipes_init(struct pipes *pipes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        pipes->all[i].ends[0] = pipes->all[i].ends[1] = -1;
        pipes_return(pipes, &pipes->all[i], true);
    }
}

struct pipe *pipes_take(struct pipes *pipes)
{
    struct pipe *pipe = pipes->free;

    if (!pipe)
        return NULL;
    if (pipe->ends[0] < 0) {
        if (pipe2(pipe->ends, O_NONBLOCK | O_CLOEXEC) < 0)
            return NULL;
        fcntl(pipe->ends[0], F_SETPIPE_SZ, PIPE_SIZE); /* a smaller one works too */
    }
    pipes->free = pipe->next_free;
    return pipe;
}

void pipes_return(struct pipes *pipes, struct pipe *pipe, bool empty)
{
    if (!empty) {
        fd_close(&pipe->ends[0]);
        fd_close(&pipe->ends[1]);
    }
    pipe->next_free = pipes->free;
    pipes->free = pipe;
}
