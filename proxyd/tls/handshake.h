/* The guest's side of TLS that is opened: the handshake, after which the flow is HTTP. */
#pragma once

#include "proxyd/connection.h"

/* For a flow whose `target` is the name in the hello that `unsent` holds. It may end the flow. */
void inspection_start(struct flow *flow, const struct decision *decision);

/* Does nothing to a flow that is not in its handshake. */
void inspection_stop(struct flow *flow);
