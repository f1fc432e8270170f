/* Messages between two processes, in order, over a SOCK_SEQPACKET socket. Sending never blocks. */
#pragma once

#include "lib/base/list.h"
#include "lib/base/loop.h"
#include "lib/ipc/message.h"

/*
 * Gets each message, and last of all MESSAGE_CLOSED: when the peer goes, or sends what it may not.
 * It may close the channel and free its memory.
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

/* Takes the descriptor. */
void channel_open(struct channel *channel, struct event_base *loop, int fd, enum role peer,
                  channel_handler *handler, void *owner);
void channel_close(struct channel *channel);

static inline bool channel_is_open(const struct channel *channel)
{
    return watch_is_open(&channel->watch);
}

/*
 * Borrows the descriptors, of which any may be -1. Fails only with -ENOTCONN. A message that cannot
 * be sent or queued breaks the channel, so a peer never misses one and carries on.
 */
int channel_send_with(struct channel *channel, enum message_type type, const void *body,
                      const int *descriptors, size_t count);
int channel_send(struct channel *channel, enum message_type type, const void *body);
/* Sends it after the events that are due, so that what those post wakes the peer only once. */
int channel_post(struct channel *channel, enum message_type type, const void *body);

/* Receives one message outside the loop. Fails with -EAGAIN, -EPIPE or -EBADMSG. */
MUST_CHECK int channel_receive(int fd, enum role sender, int flags, struct message *message);
