/*
 * The sockets from which proxyd connects for a sandbox that is attached in place. They belong to
 * the namespace that has the sandbox's links, and come from the supervisor. A busy sandbox gets
 * them in growing batches, ahead of need. Spare ones are closed after a second.
 */
#pragma once

#include "proxyd/core/proxy.h"

/* `status` is 0 if socket_pool_take() should be tried again, or else the cause of the failure. */
typedef void socket_wait_handler(void *owner, int status);

/* The caller sets `handler` and `owner`, and cancels the wait with list_remove() on `link`. */
struct socket_wait {
    struct list link;
    socket_wait_handler *handler;
    void *owner;
};

/* Gives the sandbox a pool. */
MUST_CHECK int socket_pool_open(struct proxy_sandbox *sandbox);
/* Nobody may be waiting. Does nothing if the sandbox has no pool. */
void socket_pool_close(struct proxy_sandbox *sandbox);

/* Returns a socket of that kind, or fails with -EAGAIN and later calls the handler of `wait`. */
MUST_CHECK int socket_pool_take(struct socket_pool *pool, uint32_t kind, struct socket_wait *wait);

/* For MESSAGE_SOCKETS. */
void socket_pool_handle_message(struct proxy *proxy, struct message *message);
