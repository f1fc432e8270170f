/* Telling a client why not, in its own protocol. */
#pragma once

#include "lib/http/exchange.h"
#include "lib/policy/decide.h"

#define REFUSAL_CHALLENGE "Basic realm=\"postern\""

/* The cause goes in the reason phrase too, which is all that some clients show. */
void refusal_send(struct exchange *exchange, enum reason reason, const struct authority *target,
                  const char *detail);
void refusal_send_denial(struct exchange *exchange, const struct decision *decision,
                         const struct authority *target);

struct slice refusal_alert(enum reason reason);

/* In the form that the registry's clients show. Each of the last three may be NULL. */
void refusal_send_for_package(struct exchange *exchange, enum reason reason,
                              const struct authority *target, const struct registry *registry,
                              const char *purl, const char *detail);
