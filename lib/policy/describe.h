/* A compiled policy, turned back into something to read. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/json.h"
#include "lib/policy/pattern.h"

/*
 * {policy, mode, quarantined, allow, ask, deny, secrets, registries, packages, limits}, where each
 * rule is {rule, from, private, inspect}. Past `most` rules the rest are only counted, in
 * `omitted`.
 */
json_t *policy_describe(const struct policy *policy, size_t count_max);

/* Each is {env, hosts, from, expires}, in the policy's order. */
json_t *policy_describe_secrets(const struct policy *policy);

/* Writes a whole description as a policy file, with where each rule came from in a comment. */
void policy_write_description(const json_t *description, struct buffer *out);

/* Appends the labels of up to `most` rules of the other kind that still win inside a new rule. */
void policy_find_narrower(const struct policy *policy, const struct pattern *pattern, bool allows,
                          size_t count_max, json_t *labels);

/* Adds a line for each rule that allows some requests to a host, where another allows all. */
void policy_warn_of_ineffective_rules(const struct policy *policy, struct buffer *warnings);
