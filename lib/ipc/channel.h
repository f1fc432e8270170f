/* Messages between two processes, in order, over a SOCK_SEQPACKET socket. Sending never blocks. */
#pragma once

#include "lib/base/list.h"
#include "lib/event/loop.h"
#include "lib/ipc/message.h"

/*
 * Receives each message, and finally MESSAGE_CLOSED when the peer exits or sends an invalid
 * message. The handler may close the channel and free its memory.
 */
typedef void channel_handler(void *owner, struct message *message);

struct channel {
    struct watch watch;
    enum role peer;
    channel_handler *handler;
    void *owner;
    struct list queue;
    size_t queued;
};

/* Takes ownership of the descriptor. */
void channel_open(struct channel *channel, struct event_base *loop, int fd, enum role peer,
                  channel_handler *handler, void *owner);
void channel_close(struct channel *channel);

static inline bool channel_is_open(const struct channel *channel)
{
    return watch_is_open(&channel->watch);
}

/*
 * Borrows the descriptors, any of which may be -1. Fails only with -ENOTCONN. If a message can be
 * neither sent nor queued, the channel is closed, so a peer never carries on after missing one.
 */
int channel_send_with(struct channel *channel, enum message_type type, const void *body,
                      const int *descriptors, size_t count);
int channel_send(struct channel *channel, enum message_type type, const void *body);
/* Sends the message after the events that are due, so that a batch wakes the peer only once. */
int channel_post(struct channel *channel, enum message_type type, const void *body);

/* Sends one message outside the loop. It neither blocks nor queues. */
MUST_CHECK int channel_transmit(int fd, enum message_type type, const void *body);

/* Receives one message outside the loop. Fails with -EAGAIN, -EPIPE or -EBADMSG. */
MUST_CHECK int channel_receive(int fd, enum role sender, int flags, struct message *message);
