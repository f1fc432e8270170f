/* Telling a client why not, in its own protocol. */
#pragma once

#include "lib/audit/reason.h"
#include "lib/http/exchange.h"
#include "lib/net/authority.h"

/* The cause goes in the reason phrase too, which is all that some clients show. `detail` may be
 * NULL. */
void refusal_send(struct exchange *exchange, enum reason reason, const struct authority *target,
                  const char *detail);

struct slice refusal_alert(enum reason reason);
