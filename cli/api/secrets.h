/*
 * The values of a policy's secrets, read as the caller. They are chosen by the caller's own copy of
 * the policy, so nothing that a gateway says can make this read a variable or send it elsewhere.
 */
#pragma once

#include "cli/base/options.h"

/* Those of a policy's source, as the API describes them. */
json_t *secrets_list(const struct invocation *invocation, const json_t *source);

/*
 * Gives an array of {env, hosts, value}, in which one that the gateway reads from a file has
 * `by_gateway`. Fails if a value that the flags or the policy call for is not there.
 */
MUST_CHECK int secrets_gather(const struct invocation *invocation, const json_t *source,
                              json_t **secrets, struct error *error);

/* Refuses a command that would carry one of the values into the sandbox. */
MUST_CHECK int secrets_check_exec(const json_t *secrets, const json_t *exec, struct error *error);

/* Sends them, and brings the sandbox's `secrets` and `warnings` up to date. */
MUST_CHECK int secrets_supply(struct invocation *invocation, const json_t *secrets, json_t *sandbox,
                              struct error *error);

/* Sends one, or with no `body` wipes it. `reply` may be NULL. */
MUST_CHECK int secrets_send(struct invocation *invocation, const char *sandbox,
                            const char *variable, const json_t *body, json_t **reply,
                            struct error *error);

/*
 * Checks a value, and gives it as the gateway will keep it. `origin` says where it came from. From
 * then on this process dumps no core.
 */
MUST_CHECK int secrets_validate_value(struct slice value, const char *origin, json_t **result,
                                      struct error *error);
