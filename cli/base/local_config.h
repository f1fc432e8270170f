/*
 * The config and the named policies, read as the gateway would, for commands that need no gateway.
 */
#pragma once

#include "cli/base/options.h"
#include "lib/ipc/message.h"

/* Both are read once, and last as long as the process. */
MUST_CHECK int local_config_read_settings(const struct invocation *invocation,
                                          const struct settings **settings, struct error *error);
MUST_CHECK int local_config_read_policies(const struct invocation *invocation,
                                          const json_t **library, struct error *error);

/*
 * Whether a reference to a policy means a file. A name in the library comes before a file of that
 * name.
 */
bool local_config_is_policy_file(const struct invocation *invocation, const char *reference);

/*
 * Compiles a policy's source with the library. Appends its warnings to an array, unless that is
 * NULL.
 */
MUST_CHECK int local_config_compile_policy(const struct invocation *invocation,
                                           const json_t *source, struct policy **policy,
                                           json_t *warnings, struct error *error);
