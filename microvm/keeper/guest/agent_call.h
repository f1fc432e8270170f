/* Talking to an agent outside the loop, while no command runs. */
#pragma once

#include "microvm/keeper/guest/agent_checker.h"

/* Sends `out` and a ping, and returns once the channel is empty both ways. */
MUST_CHECK int agent_call(int agent, struct agent_checker *checker, struct buffer *out,
                          struct buffer *in, uint64_t limit_ms, struct error *error);
