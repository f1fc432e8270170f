/* Answers a request from its origin, over HTTP/1.1, streaming both bodies. */
#pragma once

#include "lib/http/exchange.h"
#include "proxyd/flow.h"

/* Uses the flow's origin if it leads to this target, and otherwise dials. */
void forward_request(struct flow *flow, struct exchange *exchange, const struct authority *target);

/* Keeps the flow's origin for a next request, until it closes or says something unasked. */
void forward_keep_origin(struct flow *flow);
