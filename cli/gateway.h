/* Finding the gateway, and starting one where none runs. */
#pragma once

#include "cli/options.h"

/*
 * A blocking socket to the API. If no gateway listens, it starts one that exits when idle; or where
 * it may not, it fails with -ENOTCONN.
 */
MUST_CHECK int gateway_reach(struct invocation *invocation, struct error *error);

/* Keeps other commands from starting one until the descriptor that it returns is closed. */
MUST_CHECK int gateway_lock_starting(const struct invocation *invocation, struct error *error);

/* The running supervisor's process id, or 0. Only root can tell. */
pid_t gateway_find_supervisor(const struct invocation *invocation);
