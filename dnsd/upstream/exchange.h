/*
 * One query to one resolver: over UDP, from a port of its own, and again over TCP if the reply is
 * truncated. It has no timeout, because resolvers.c decides how long to wait. c-ares would not let
 * it: since 1.32 that shortens its wait after quick replies, and drops a reply that comes later.
 */
#pragma once

#include "dnsd/upstream/answer.h"
#include "lib/config/config.h"
#include "lib/event/loop.h"

/* Takes ownership of the answer, which is NULL on failure. The exchange has already stopped. */
typedef void dns_exchange_handler(void *owner, struct dns_answer *answer);

/* The owner sets the first five members, and zeroes the rest. */
struct dns_exchange {
    struct dns_upstream server;
    const struct hostname *name;
    uint16_t type;
    dns_exchange_handler *handler;
    void *owner;

    struct event_base *loop;
    struct watch watch;
    uint16_t id;
    bool is_tcp;
    struct buffer input; /* over TCP */
};

/* Sends the query, or sends it again over UDP. If this fails, the exchange has stopped. */
MUST_CHECK int dns_exchange_send(struct dns_exchange *exchange, struct event_base *loop);

static inline bool dns_exchange_is_running(const struct dns_exchange *exchange)
{
    return watch_is_open(&exchange->watch);
}

void dns_exchange_stop(struct dns_exchange *exchange);
