/*
 * Reads the config and the named policies locally, in the same way as the gateway. Commands use
 * this when they need no running gateway.
 */
#pragma once

#include "cli/base/options.h"
#include "lib/ipc/message.h"

/* Each result is read once and cached until the process exits. The caller does not free it. */
MUST_CHECK int local_config_read_settings(const struct invocation *invocation,
                                          const struct settings **settings, struct error *error);
/* The same settings, with the registries of the host's package managers and of the images. */
MUST_CHECK int local_config_read_registries(const struct invocation *invocation,
                                            const struct settings **settings, struct error *error);
MUST_CHECK int local_config_read_policies(const struct invocation *invocation,
                                          const json_t **policies, struct error *error);

/* Whether a policy reference means a file. A named policy wins over a file with the same name. */
bool local_config_is_policy_file(const struct invocation *invocation, const char *reference);

/*
 * Compiles a policy source against the named policies. The caller frees `*policy`. Warnings are
 * appended to the array `warnings`, which may be NULL.
 */
MUST_CHECK int local_config_compile_policy(const struct invocation *invocation,
                                           const json_t *source, struct policy **policy,
                                           json_t *warnings, struct error *error);

/* Appends the message of each mistake in a policy, and in the files that it names. */
void local_config_list_mistakes(const struct invocation *invocation, const json_t *source,
                                json_t *mistakes);
