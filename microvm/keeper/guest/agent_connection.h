/* The keeper's non-blocking channel to the guest's agent. Every received frame is checked first. */
#pragma once

#include "lib/net/stream.h"
#include "microvm/keeper/guest/agent_checker.h"

/* Either callback may close the connection. */
struct agent_connection_calls {
    void (*frame)(void *owner, const struct agent_frame *frame);
    /* The agent sent a frame that the checker refused, or has stopped reading. */
    void (*violation)(void *owner);
};

struct agent_connection {
    struct stream stream;
    struct buffer input;
    struct buffer output; /* append frames here, even while closed, and then flush */
    struct agent_checker checker;
    const struct agent_connection_calls *calls;
    void *owner;
};

void agent_connection_init(struct agent_connection *agent,
                           const struct agent_connection_calls *calls, void *owner);

/* Uses a duplicate of `socket`, in place of any earlier socket. The buffers are kept. */
MUST_CHECK int agent_connection_open(struct agent_connection *agent, struct event_base *loop,
                                     int socket, struct error *error);

/* Has `output` written soon, from the event loop. */
void agent_connection_flush(struct agent_connection *agent);

void agent_connection_close(struct agent_connection *agent);
