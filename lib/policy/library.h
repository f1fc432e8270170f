/*
 * The policies that have names: those shipped with Postern, and over them the site's own, from the
 * config's policy_dir. A library is a JSON object of {file, text} or {file, error} by name, with
 * `pins` and `lockfiles` for a policy that lists any. One that the config names by its path is
 * there under that path.
 */
#pragma once

#include "lib/base/json.h"
#include "lib/config/config.h"

/* Only reads the files. Fails if the site's directory is there and cannot be listed. */
MUST_CHECK int library_read(const struct config *config, json_t **policies, struct error *error);

/* Changes whenever what library_read() would give does, also when a symbolic link is swapped. */
uint64_t library_signature(const struct config *config, const json_t *lockfiles);
/* The paths of those that its policies name, for the signature. */
json_t *library_lockfiles(const json_t *policies);

/* The name that a file has in the library. */
struct slice named_policy_name_of(struct slice path);

/* Describes the failure to find a name. */
void named_policies_fail_missing(const json_t *policies, const char *name, struct error *error);
