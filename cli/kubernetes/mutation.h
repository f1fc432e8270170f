/* What the admission webhook changes in a governed pod. It does no I/O. */
#pragma once

#include "lib/formats/json.h"
#include "lib/policy/policy.h"

enum {
    POD_SEED_DIGITS = 32
};

struct pod_mutation {
    /* What the chart defines as "postern.additions". */
    const json_t *additions;
    const struct policy *policy;
    const struct registries *registries;
    char fresh_seed[POD_SEED_DIGITS + 1]; /* random, for a pod that has no seed yet */
};

/*
 * Changes `pod`, and returns a new JSON Patch that does the same, or NULL if `pod` is malformed.
 * The API server may call a webhook again, and a second call changes only what others have added.
 */
json_t *mutation_apply(const struct pod_mutation *mutation, json_t *pod);
