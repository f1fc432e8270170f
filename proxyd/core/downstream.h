/*
 * The client's side of a TCP connection, as the stages see it: the socket, and what is known about
 * the client. The state machine in proxyd/connection.c owns it and lends it to one stage at a time.
 */
#pragma once

#include "lib/net/stream.h"
#include "proxyd/core/flow.h"

/* An approval that a person has given. It covers later upstream connections of the same client. */
struct approval_grant {
    struct authority target;
    uint8_t layers; /* a bit for each policy layer that asked */
};

struct downstream {
    struct flow_info flow;
    struct stream stream;
    struct buffer pending; /* read from the client, and not yet parsed or sent on */
    uint64_t deadline_ms;  /* for the current stage; HTTP and dials keep their own time */

    struct authority target; /* where the client is going; the port is 0 until that is known */
    /*
     * The target is fixed: by the port's address, CONNECT, SOCKS or the name on the certificate.
     * A name that the client sends afterwards, in SNI or Host, must agree with it.
     */
    bool pinned;
    uint16_t download_count; /* the package requests that are in progress */
    /* The connection is already denied, and is open only so that the client can be told why. */
    enum reason refusal;
    struct approval_grant *grant; /* NULL if there is none */
};

/* The best name for the client's destination in a record, before a request or a hello is routed. */
static inline struct authority downstream_known_target(const struct downstream *client)
{
    return client->pinned ? client->target : flow_original_destination(&client->flow);
}

/* Replaces the client's grant. Without memory it is not kept, and the person is asked again. */
void downstream_keep_grant(struct downstream *client, const struct authority *target,
                           uint8_t layers);

/* The layers that have approved `target` for this client. */
uint8_t downstream_find_grant(const struct downstream *client, const struct authority *target);
