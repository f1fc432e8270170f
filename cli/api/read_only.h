/* The command's end of supervisor/read_only.h. */
#pragma once

#include "cli/base/options.h"

/* Starts that gateway, which ends with this process. Sets the invocation's `read_only_socket`. */
MUST_CHECK int read_only_gateway_start(struct invocation *invocation, struct error *error);

/* A blocking socket to its API. */
MUST_CHECK int read_only_gateway_connect(const struct invocation *invocation, struct error *error);
