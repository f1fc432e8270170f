/*
 * Asking the upstream resolvers. The one that answered last is query_name first. If it fails, or is
 * slow, the next is query_name as well, and the first usable answer wins.
 */
#pragma once

#include "dnsd/answer.h"
#include "lib/base/loop.h"
#include "lib/config/config.h"

struct upstream_resolvers;

/* Takes the answer, which is NULL if none came. */
typedef void upstream_handler(void *owner, struct dns_answer *answer);

/* Before confinement, since c-ares reads files. */
MUST_CHECK int upstreams_open(struct upstream_resolvers **upstreams, struct event_base *loop,
                              const struct dns_upstreams *servers, struct error *error);

/* Unless this fails, the handler is called once, later, from the loop. */
MUST_CHECK int upstreams_query(struct upstream_resolvers *upstreams, const struct name *name,
                               uint16_t type, upstream_handler *handler, void *owner);
