/* Socket helpers: options, Unix sockets, descriptor passing and an accept loop. */
#pragma once

#include <sys/types.h>

#include "lib/base/slice.h"
#include "lib/event/loop.h"

MUST_CHECK int socket_set_option(int fd, int level, int option, int value);
void socket_reset_on_close(int fd);

/*
 * Each returns a blocking Unix socket for `name` in `directory`, however long the directory's path
 * is.
 */
MUST_CHECK int socket_listen_at(int directory, const char *name, int type, mode_t mode);
MUST_CHECK int socket_connect_at(int directory, const char *name, int type);

/*
 * Sends a short message on a Unix socket without blocking. Attaches `descriptor` unless it is
 * negative.
 */
MUST_CHECK int socket_send_with_descriptor(int socket, struct slice bytes, int descriptor);
/* Receives a one-byte message, and returns the descriptor attached to it. */
MUST_CHECK int socket_receive_descriptor(int socket);

/* The handler owns `fd`, which is non-blocking. */
typedef void acceptor_handler(void *owner, int fd);

/* Accepts connections. It pauses when descriptors run out, so that the event loop does not spin. */
struct acceptor {
    struct watch watch;
    struct timer pause;
    acceptor_handler *handler;
    void *owner;
};

/* Takes ownership of `listener`, which must be non-blocking. */
void acceptor_open(struct acceptor *acceptor, struct event_base *loop, int listener,
                   acceptor_handler *handler, void *owner);
/* While it is not active, connections wait in the backlog. Does nothing if it is not open. */
void acceptor_set_active(struct acceptor *acceptor, bool is_active);
void acceptor_close(struct acceptor *acceptor);
