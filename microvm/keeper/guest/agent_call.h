/* A blocking exchange with the agent, outside the event loop. No job may be running. */
#pragma once

#include "microvm/keeper/guest/agent_checker.h"

/*
 * Sends `out` and a ping, and returns when the agent has answered every ping, so that nothing is in
 * flight. Fails with -ETIMEDOUT, -EPIPE or -EBADMSG.
 */
MUST_CHECK int agent_call(int agent, struct agent_checker *checker, struct buffer *out,
                          struct buffer *in, uint64_t limit_ms, struct error *error);
