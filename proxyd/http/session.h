/* HTTP from a guest. Every request is judged by itself, and routed to what answers it. */
#pragma once

#include "proxyd/connection.h"

/* Starts on what is in `unsent`. It may end the flow. */
void web_start(struct flow *flow);

/* Does nothing to a flow that is not HTTP. `reason` is why a request under way is cut short. */
void web_stop(struct flow *flow, enum reason reason);

/* Ends the flow if it has been silent for too long. */
void web_check_time(struct flow *flow, uint64_t now_ms);

/* Cuts off the requests that the present policy denies. Returns false if the flow must end. */
bool web_judge_again(struct flow *flow);
