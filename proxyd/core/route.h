/*
 * Chooses a flow's target, from the address that the guest connected to and the name that its
 * client sent, and evaluates the policy for that target. No function here does network I/O or
 * records.
 */
#pragma once

#include "proxyd/core/downstream.h"

/* For a port on which clients send no name: uses the name for which dnsd gave out the address. */
struct decision route_by_address(const struct flow_info *flow, struct authority *target);

/*
 * For a TLS hello or an HTTP request. `named` is the SNI or Host, or NULL if the client sent none.
 * A client that sends no name is judged by the one that it looked up. `path` is the request's
 * decoded path, or empty.
 */
struct decision route_by_name(const struct downstream *client, const struct authority *named,
                              struct slice path, struct authority *target);

/*
 * For a client on a web port that waits for the server to speak. Sets the target and returns true
 * if the address stands for one name, which may be dialled before the client's bytes are seen.
 */
bool route_silent_client(const struct flow_info *flow, struct authority *target);

/* Whether the client is using the gateway as an explicit proxy. */
bool route_is_explicit(const struct flow_info *flow);

/*
 * Whether proxyd must read from the client before it connects to a pinned target. Otherwise it
 * connects at once, because in some protocols the server speaks first.
 */
static inline bool route_awaits_client(const struct decision *decision, uint16_t port)
{
    return decision_is_local(decision) || decision->by_request ||
           (decision->inspects && port_is_web(port));
}
