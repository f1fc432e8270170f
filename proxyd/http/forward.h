/* Forwards one request to its origin through a chain of filters, and streams both bodies. */
#pragma once

#include "lib/http/exchange.h"
#include "proxyd/http/filters/table.h"
#include "proxyd/http/pool.h"

/*
 * Answers the exchange, now or later. `decision` is the one that routed the request to `target`,
 * and allows it. `filters` is `http_filters`, except in tests.
 */
void forward_request(struct upstream_pool *pool, const struct http_filter *const *filters,
                     struct exchange *exchange, const struct authority *target,
                     const struct decision *decision);

/*
 * Aborts the exchange and returns false if it is being forwarded and the current policy denies it.
 * Accepts any exchange.
 */
bool forward_recheck(struct exchange *exchange);
