/* Socket options, Unix sockets by directory, and accepting. */
#pragma once

#include <sys/types.h>

#include "lib/base/loop.h"
#include "lib/base/slice.h"

MUST_CHECK int socket_set_option(int fd, int level, int option, int value);
void socket_reset_on_close(int fd);

/* Both work however long the directory's path is. The socket blocks. */
MUST_CHECK int socket_listen_at(int directory, const char *name, int type, mode_t mode);
MUST_CHECK int socket_connect_at(int directory, const char *name, int type);

/* A few bytes over a Unix socket, at once or not at all. A negative descriptor is left out. */
MUST_CHECK int socket_send_with_descriptor(int socket, struct slice bytes, int descriptor);
/* Returns one that was sent with a single byte. */
MUST_CHECK int socket_receive_descriptor(int socket);

/* Takes the descriptor, which does not block. */
typedef void acceptor_handler(void *owner, int fd);

/* Accepts from a listener. When descriptors run out it pauses, so that the loop does not spin. */
struct acceptor {
    struct watch watch;
    struct timer pause;
    acceptor_handler *handler;
    void *owner;
};

/* Takes the listener, which must not block. */
void acceptor_open(struct acceptor *acceptor, struct event_base *loop, int listener,
                   acceptor_handler *handler, void *owner);
void acceptor_close(struct acceptor *acceptor);
