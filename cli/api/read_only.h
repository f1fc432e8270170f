/*
 * A private, read-only gateway, for commands that read state while no gateway is running. The
 * supervisor implements the other side.
 */
#pragma once

#include "cli/base/options.h"

/*
 * Starts the read-only gateway, which exits with this process. Sets `invocation->read_only_socket`.
 */
MUST_CHECK int read_only_gateway_start(struct invocation *invocation, struct error *error);

/* Returns a blocking socket to the read-only gateway's API, which the caller closes. */
MUST_CHECK int read_only_gateway_connect(const struct invocation *invocation, struct error *error);
