#include "microvm/keeper/guest/agent_connection.h"

#include "lib/base/file.h"

/* A genuine agent always reads, so this much unsent output is a violation. */
#define OUTPUT_MAX (32 * MIB)

void agent_connection_init(struct agent_connection *agent,
                           const struct agent_connection_calls *calls, void *owner)
{
    *agent = (struct agent_connection){
        .input = BUFFER_UP_TO(4 * FRAME_DATA_MAX),
        .output = BUFFER_UP_TO(OUTPUT_MAX),
        .calls = calls,
        .owner = owner,
    };
}

static int receive(struct agent_connection *agent)
{
    const ssize_t got = stream_read(&agent->stream, &agent->input, 2 * FRAME_DATA_MAX);
    struct slice rest = buffer_slice(&agent->input);
    struct agent_frame frame;
    int status = 0;

    while (stream_is_open(&agent->stream) &&
           (status = agent_checker_next_frame(&agent->checker, &rest, &frame)) == 0)
        agent->calls->frame(agent->owner, &frame);
    buffer_consume(&agent->input, buffer_size(&agent->input) - rest.size);
    /* The end of the stream is not reported: the console closes too, and has the cause. */
    if (got <= 0 && got != -EAGAIN)
        stream_close(&agent->stream);
    return status == -EAGAIN ? 0 : status;
}

static void on_socket(void *owner, unsigned ready)
{
    struct agent_connection *agent = owner;

    if (((ready & WATCH_READ) && receive(agent) < 0) || agent->output.failed)
        agent->calls->violation(agent->owner);
    if (!stream_is_open(&agent->stream))
        return;

    const bool is_blocked = stream_flush(&agent->stream, &agent->output) == -EAGAIN;
    stream_want(&agent->stream, is_blocked ? WATCH_READ | WATCH_WRITE : WATCH_READ);
}

int agent_connection_open(struct agent_connection *agent, struct event_base *loop, int socket,
                          struct error *error)
{
    const int fd = fd_duplicate(socket);

    stream_close(&agent->stream);
    if (fd < 0)
        return FAIL(error, fd, "its channels cannot be used");
    stream_open(&agent->stream, loop, fd, on_socket, agent);
    stream_want(&agent->stream, WATCH_READ);
    return 0;
}

void agent_connection_flush(struct agent_connection *agent)
{
    if (stream_is_open(&agent->stream))
        watch_wake(&agent->stream.watch);
}

void agent_connection_close(struct agent_connection *agent)
{
    stream_close(&agent->stream);
}
