/*
 * Queries the upstream resolvers. The resolver that answered last is asked first. If it fails or is
 * slow, the next is asked as well, and the first usable answer wins.
 */
#pragma once

#include "dnsd/upstream/answer.h"
#include "lib/config/config.h"
#include "lib/event/loop.h"

struct upstream_resolvers;

/* Takes ownership of the answer, which is NULL if no resolver gave a usable one. */
typedef void upstream_handler(void *owner, struct dns_answer *answer);

/* Call it before the process is confined, because c-ares reads files. */
MUST_CHECK int upstreams_open(struct upstream_resolvers **upstreams, struct event_base *loop,
                              const struct dns_upstreams *servers, struct error *error);

/* Replaces the host's resolvers. Queries that wait for the old ones move on, or fail. */
MUST_CHECK int upstreams_set_servers(struct upstream_resolvers *upstreams,
                                     const struct dns_upstreams *servers, struct error *error);

/* If this succeeds, the handler is called exactly once, later, from the event loop. */
MUST_CHECK int upstreams_query(struct upstream_resolvers *upstreams, const struct hostname *name,
                               uint16_t type, upstream_handler *handler, void *owner);
