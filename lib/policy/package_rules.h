/*
 * A policy's `packages` section, compiled. Its lists are one keyed file among the policy's strings:
 * by ecosystem and name, with all of an ecosystem's globs under the name "*".
 */
#pragma once

#include "lib/base/keyed.h"
#include "lib/package/advisory.h"
#include "lib/policy/policy.h"

enum package_rule_kind {
    PACKAGE_RULE_DENY,
    PACKAGE_RULE_ONLY,
    PACKAGE_RULE_EXCEPTION,
    PACKAGE_RULE_PIN,
    PACKAGE_RULE_LOCKFILE, /* only to be described */
};

struct package_rule {
    enum package_rule_kind kind;
    struct slice glob;
    struct slice versions; /* a range, or a pin's one */
    struct slice written, source;
    struct slice note;      /* an exception's reason, or a pin's checksums */
    uint64_t until_us;      /* of an exception */
    enum package_part part; /* of a pin */
};

struct package_key {
    char text[1 + PACKAGE_NAME_MAX];
};

struct package_key package_rule_key(enum ecosystem ecosystem, const char *glob);
void package_rule_pack(const struct package_rule *rule, struct buffer *out);
/* It borrows from the value. */
struct package_rule package_rule_unpack(struct slice value);

static inline struct slice policy_package_rules(const struct policy *policy)
{
    return (struct slice){policy_strings(policy) + policy->packages.rules,
                          policy->packages.rules_size};
}
