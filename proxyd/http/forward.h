/* Answers a request from its origin, streaming both bodies. */
#pragma once

#include "lib/http/exchange.h"
#include "proxyd/http/pool.h"

/* `decision` is the request's own, which allows it. */
void forward_request(struct origins *pool, struct exchange *exchange,
                     const struct authority *target, const struct decision *decision);

/* Cuts the exchange off, and returns false, if it is being forwarded and the present policy denies
 * it. */
bool forward_judge_again(struct exchange *exchange);
