/* Talking to an agent outside the loop, while no command runs. */
#pragma once

#include "microvm/keeper/guest/agent_checker.h"

/* Sends `out` and a ping, and returns once the channel is empty both ways. */
MUST_CHECK int parley(int agent, struct dialogue *dialogue, struct buffer *out, struct buffer *in,
                      uint64_t limit_ms, struct error *error);
