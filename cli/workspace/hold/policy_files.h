/*
 * The host's files that decide what a sandbox may do, by their absolute paths:
 *
 *     held        from each file of a policy or of the config to the reason for holding it
 *     lockfiles   the set of those that a policy names, which are the guest's to change
 */
#pragma once

#include "cli/base/options.h"
#include "cli/workspace/base/folder.h"

/* For a policy's source. `reference` is what named it, and may be NULL. */
json_t *policy_files_list(const struct invocation *invocation, const char *reference,
                          const json_t *source);

void policy_files_merge(json_t *files, const json_t *more);

/* Adds the config's own files, and the site's policies. */
void policy_files_add_config(json_t *files, const struct invocation *invocation);

/* A folder remembers them, since a later run may use the policy of an earlier one. Both ways add.
 */
void policy_files_load(json_t *files, const struct host_folder *folder);
MUST_CHECK int policy_files_save(const json_t *files, const struct host_folder *folder,
                                 struct error *error);

/* From the working directory, with no link resolved. */
struct path_buffer path_make_absolute(const char *path);
