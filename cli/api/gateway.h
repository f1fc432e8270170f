/* Finding the gateway, and starting one where none runs. */
#pragma once

#include "cli/base/options.h"

/*
 * A blocking socket to the API. If no gateway listens, the invocation's `without_gateway` says what
 * is done. Where nothing can be, it fails with -ENOTCONN.
 */
MUST_CHECK int gateway_connect(struct invocation *invocation, struct error *error);

/* Keeps other commands from starting one until the descriptor that it returns is closed. */
MUST_CHECK int gateway_lock_starting(const struct invocation *invocation, struct error *error);

/* The running supervisor's process id, or 0. Only root can tell. */
pid_t gateway_find_supervisor(const struct invocation *invocation);

/* Each waits for as long as the gateway makes progress: until it listens or is gone, or is gone. */
MUST_CHECK int gateway_wait_until_settled(const struct invocation *invocation, struct error *error);
MUST_CHECK int gateway_wait_for_exit(const struct invocation *invocation, struct error *error);

/* For a process that is about to become the supervisor. If it fails, the supervisor says why. */
void gateway_take_lock(const struct invocation *invocation);
