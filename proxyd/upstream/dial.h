/*
 * Opens an upstream connection. This is the only path to an origin, so it does not rely on its
 * caller's checks. In order, a dial:
 *
 *   1. evaluates the policy and the limits for the target, and waits for any approval;
 *   2. resolves the name, and passes each address through the address filter;
 *   3. writes the `connect` record;
 *   4. connects to one of the addresses that passed;
 *   5. for an inspected flow, completes TLS and verifies the origin's certificate.
 *
 * With an upstream proxy, step 4 connects to the proxy and gives it the name. Step 2 still applies
 * if the name resolves quickly. On some hosts no outside name does, and the dial goes on without
 * it.
 */
#pragma once

#include "proxyd/upstream/origin_tls.h"
#include "proxyd/upstream/upstream.h"

/* What the dials of a process share. A zeroed one lacks only the trusted roots. */
struct dialer {
    struct origin_tls tls;
};

/* These four are for upstream.c. `target` is the connection's own. */
void dial_start(struct upstream_connection *upstream, const struct authority *target,
                bool has_early_data);
/* Only step 5, for a connection that was opened before its flow turned out to be inspected. */
void dial_start_tls(struct upstream_connection *upstream, const struct authority *target,
                    struct slice protocol);
/* Does nothing to a connection that has no dial in progress. */
void dial_stop(struct upstream_connection *upstream);
/* Repeats the policy checks of steps 1 and 2, as far as the connection has passed them. */
bool dial_is_allowed(const struct upstream_connection *upstream, const struct authority *target);
