/*
 * The listener of the config's listen.proxy, for HTTP and SOCKS5 clients. It reads from a client
 * only until it knows the client's sandbox: by token, or else by source address. The connection
 * then belongs to that sandbox for as long as it is open.
 */
#pragma once

#include "proxyd/core/proxy.h"

struct proxy_listener {
    struct proxy *proxy;
    struct acceptor acceptor;
    struct list pending; /* the clients that are not identified yet, oldest first */
    size_t pending_count;
};

/* Takes the listening socket. `listener` must be zeroed. */
void proxy_listener_open(struct proxy_listener *listener, struct proxy *proxy, int fd);
