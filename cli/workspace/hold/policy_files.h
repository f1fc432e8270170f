/*
 * Lists the host files that decide what a sandbox may do, so that a pull does not overwrite them.
 *
 * The list is an object with two members, both keyed by absolute path. `held` maps each policy or
 * config file to the reason for holding it. `lockfiles` is the set of lockfiles that a policy
 * names, which the guest may change.
 */
#pragma once

#include "cli/base/options.h"
#include "cli/workspace/base/folder.h"

/* Returns a new list for a policy source. `reference` is the policy's name or file, or NULL. */
json_t *policy_files_list(const struct invocation *invocation, const char *reference,
                          const json_t *source);

void policy_files_merge(json_t *files, const json_t *more);

/* Adds the config, the files that it names, and the directory of site policies. */
void policy_files_add_config(json_t *files, const struct invocation *invocation);

/*
 * A folder's state keeps the list across runs, because a later run may reuse an earlier run's
 * policy. Both loading and saving merge the two lists, and never remove an entry.
 */
void policy_files_load(json_t *files, const struct host_folder *folder);
MUST_CHECK int policy_files_save(const json_t *files, const struct host_folder *folder,
                                 struct error *error);
