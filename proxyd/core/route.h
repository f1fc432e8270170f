/* From what a guest dialled and what its client showed, to a target and a decision. */
#pragma once

#include "lib/http/head.h"
#include "proxyd/connection.h"

/* For a port on which clients show no name: the name that the address was given out for decides. */
struct decision route_by_address(struct flow *flow, struct authority *target);

/* For SNI or Host. `shown` is NULL if there was none. `path` is a request's, decoded, or empty. */
struct decision route_by_name(struct flow *flow, const struct authority *shown, struct slice path,
                              struct authority *target);

/* Whether the guest is using the gateway as an explicit proxy. */
bool route_is_explicit(const struct flow *flow);

/* For a request to an origin: by its method and path too, where rules speak of those. */
struct decision route_request(const struct flow *flow, const struct authority *target,
                              const struct http_head *request);

/* Whether the client must speak before anything is dialled, which for an opaque tunnel is the other
 * way round. */
static inline bool route_awaits_client(const struct decision *decision, uint16_t port)
{
    return decision_is_local(decision) || decision->by_request ||
           (decision->inspects && port_is_web(port));
}
