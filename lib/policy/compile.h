/*
 * From what the user wrote to a compiled policy. The source is a JSON object, the same in the API,
 * the database and the log, and every member is optional:
 *
 *     {"file": "ci.yaml", "text": "...", "allow": [RULE], "deny": [RULE], "packages": [NAME]}
 */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/error.h"
#include "lib/base/json.h"
#include "lib/policy/policy.h"

/* The source's one spelling, whose SHA-256 is the policy's digest. Release it with free(). */
char *policy_source_text(const json_t *source);

/*
 * Release the policy with free(). Warnings are appended one to a line, as far as they fit, unless
 * `warnings` is NULL. Safe on any thread.
 */
MUST_CHECK int policy_compile(const json_t *source, struct policy **policy, struct buffer *warnings,
                              struct error *error);
