/* Finds where a policy's package rules could not hold. */
#pragma once

#include "lib/base/error.h"
#include "lib/formats/json.h"
#include "lib/policy/policy.h"

struct registry_check {
    const struct registries *registries;
    const char *tenant;         /* NULL for the operator */
    bool expects_default_image; /* so the registries that it will name count as known */
};

/* Fails if the policy lists a registry that is unknown, or closed to the tenant. */
MUST_CHECK int packages_check_listed(const struct policy *policy,
                                     const struct registry_check *check, struct error *error);
/* Fails if the policy has rules for an ecosystem of which no registry is known. */
MUST_CHECK int packages_check_named(const struct policy *policy, const struct registry_check *check,
                                    struct error *error);

/* Appends a warning for each way round the package rules that the policy leaves. */
void packages_warn_of_gaps(const struct policy *policy, const struct registries *registries,
                           json_t *warnings);
