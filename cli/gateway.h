/* Finding the gateway, and starting one where none runs. */
#pragma once

#include "cli/options.h"

/* A blocking socket to the API. Fails with -ENOTCONN if no gateway listens. */
MUST_CHECK int gateway_connect(const struct invocation *invocation, struct error *error);

/* The same, but starts a gateway that exits when idle if it has to. */
MUST_CHECK int gateway_reach(struct invocation *invocation, struct error *error);

/* Keeps other commands from starting one until the descriptor that it returns is closed. */
MUST_CHECK int gateway_lock_starting(const struct invocation *invocation, struct error *error);

/* The running supervisor's process id, or 0. Only root can tell. */
pid_t gateway_find_supervisor(const struct invocation *invocation);
