/*
 * The upstream connections that carry one client's requests. No other client shares them, and they
 * close with the client's connection. There is usually one. There are more when a client speaks
 * HTTP/2 and its origin only HTTP/1.1. An origin is offered HTTP/2 only if the client speaks it, so
 * that it answers as it would without the gateway.
 */
#pragma once

#include "proxyd/core/downstream.h"
#include "proxyd/upstream/upstream.h"

/* Embedded in the request that waits for a connection. To cancel, remove `link`. */
struct pool_wait {
    struct list link;
    const struct authority *target;
    bool needs_upgrade;
    /* Gets either a connection with room for the request, or the failure of a dial. */
    void (*handler)(struct pool_wait *wait, struct upstream_connection *upstream,
                    const struct error *failure);
};

struct upstream_pool {
    struct downstream *client;
    struct list connections, waits;
    struct timer dispatch;
    bool client_is_http2;
    bool origin_is_http1; /* as the most recent connection showed */
};

void upstream_pool_init(struct upstream_pool *pool, struct downstream *client,
                        bool client_is_http2);

/* Takes a connection that is open and has no HTTP client yet. Starts TLS on it if that is due. */
void upstream_pool_adopt(struct upstream_pool *pool, struct upstream_connection *upstream);

/* No request may be waiting or in progress. The pool stays usable. */
void upstream_pool_close_all(struct upstream_pool *pool, enum reason reason);

/* The wait's handler may be called before this returns. */
void upstream_pool_acquire(struct upstream_pool *pool, struct pool_wait *wait);

/* Call it when a request has ended, because a connection may now have room for one that waits. */
void upstream_pool_wake(struct upstream_pool *pool);

bool upstream_pool_is_connecting(const struct upstream_pool *pool);

/* Whether the current policy allows every connection. */
bool upstream_pool_is_allowed(const struct upstream_pool *pool);

void upstream_pool_sweep(const struct upstream_pool *pool);
