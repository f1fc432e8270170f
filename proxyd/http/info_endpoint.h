/* http://postern.internal/: a sandbox's own rules and recent denials, for it to read. */
#pragma once

#include "lib/http/exchange.h"
#include "proxyd/connection.h"

void page_serve(struct flow *flow, struct exchange *exchange);
