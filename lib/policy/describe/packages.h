/* Turns a compiled policy's `packages` section back into JSON. */
#pragma once

#include <jansson.h>

#include "lib/policy/policy.h"

/*
 * Returns every key but `registries`, in the form of a policy file, with at most `count_max` rules.
 * Returns NULL if the policy has no package rules. The caller owns the result.
 */
json_t *packages_describe(const struct policy *policy, size_t count_max);

/* Returns a new array of {path, pins}, and appends the lockfiles' remarks to `remarks`. */
json_t *packages_describe_lockfiles(const struct policy *policy, json_t *remarks);
