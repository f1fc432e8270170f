/* Connecting to the gateway's API socket, and starting a gateway on demand. */
#pragma once

#include "cli/base/options.h"

/*
 * Returns a blocking socket to the API, which the caller closes. If no gateway is listening,
 * `invocation->without_gateway` says what to do. Fails with -ENOTCONN if there is still no gateway.
 */
MUST_CHECK int gateway_connect(struct invocation *invocation, struct error *error);

/* Locks start.lock, so that no other command starts a gateway. Close the returned fd to unlock. */
MUST_CHECK int gateway_lock_starting(const struct invocation *invocation, struct error *error);

/* Returns the running supervisor's pid, or 0 if there is none. Only root can find this out. */
pid_t gateway_find_supervisor(const struct invocation *invocation);

/*
 * The first waits until the gateway listens or has exited, and the second until it has exited. Both
 * fail with -ETIMEDOUT if the supervisor stops making progress.
 */
MUST_CHECK int gateway_wait_until_settled(const struct invocation *invocation, struct error *error);
MUST_CHECK int gateway_wait_for_exit(const struct invocation *invocation, struct error *error);

/*
 * Takes gateway.lock for a process that is about to exec the supervisor. A failure is ignored here,
 * because the supervisor reports it.
 */
void gateway_take_lock(const struct invocation *invocation);
