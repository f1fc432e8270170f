/*
 * The queries that are about the guest's own surroundings: reverse lookups, and localhost. dnsd
 * answers them from what it has told the guest already, so they need no rule and are no denials.
 */
#pragma once

#include "dnsd/dnsd.h"
#include "lib/dns/query.h"

/*
 * Returns false for any other query. Otherwise fills in `reply`, whose records are in `storage`.
 * `decision` is the policy's for the name.
 */
bool local_names_answer(struct dns_guest *guest, const struct dns_query *query,
                        const struct decision *decision, struct dns_reply *reply,
                        struct buffer *storage);
