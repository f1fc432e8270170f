/*
 * Queries a list of resolvers. The resolver that answered last is asked first. If it fails or is
 * slow, the next is asked as well, and the first usable answer wins.
 */
#pragma once

#include "dnsd/upstream/answer.h"
#include "lib/config/config.h"
#include "lib/event/loop.h"

/* The owner sets the first two members, and zeroes the rest. The list may change at any time. */
struct upstream_resolvers {
    struct event_base *loop;
    const struct dns_upstreams *list;
    size_t preferred, socket_count;
};

/* Takes ownership of the answer, which is NULL if no resolver gave a usable one. */
typedef void upstream_handler(void *owner, struct dns_answer *answer);

/* If this succeeds, the handler is called exactly once, later, from the event loop. */
MUST_CHECK int upstreams_query(struct upstream_resolvers *upstreams, const struct hostname *name,
                               uint16_t type, upstream_handler *handler, void *owner);
