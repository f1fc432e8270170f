/*
 * The connections to origins that one guest connection's requests go out on. None is shared with
 * another guest connection. The first is the flow's own. Where HTTP/2 from the guest meets HTTP/1.1
 * at the origin there are more, each on a branch of the flow.
 */
#pragma once

#include "lib/http/client.h"
#include "proxyd/connection.h"

struct origin {
    struct list link;
    struct origins *pool;
    struct flow *flow;
    struct http_client *client; /* NULL while it connects */
    struct timer deadline;      /* of the handshake */
    bool takes_upgrade;
};

struct origin_wait {
    struct list link;
    struct authority target;
    bool upgrades;
    /* With no origin there is a failure, which is in the log, and perhaps a detail. */
    void (*handler)(struct origin_wait *wait, struct origin *origin, enum reason failure,
                    const char *detail);
};

struct origins {
    struct flow *flow;
    struct list all, waits;
    struct timer turn;
    bool speaks_http1; /* the origin has turned out to */
};

/* Takes over the flow's origin, if it has one. */
void origins_init(struct origins *pool, struct flow *flow);
/* Nobody may be waiting or fetching any more. */
void origins_stop(struct origins *pool, enum reason reason);

/* The handler may be called before this returns. Cancel by removing the wait's link. */
void origins_ask(struct origins *pool, struct origin_wait *wait);
/* For when a fetch is over, which may make room. */
void origins_note_room(struct origins *pool);

bool origins_are_connecting(const struct origins *pool);
bool origins_are_still_allowed(const struct origins *pool);

/* Calls socket_memory_sweep() for those that are not the flow's own. */
void origins_sweep_branches(const struct origins *pool);
