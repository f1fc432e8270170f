/*
 * The compiled form of the lists in a policy's `packages` section. They are one keyed file
 * (lib/storage/keyed.h) inside the policy's strings. The key is the ecosystem and the package name,
 * and all of an ecosystem's globs share the name "*".
 */
#pragma once

#include "lib/package/advisory.h"
#include "lib/policy/policy.h"
#include "lib/storage/keyed.h"

enum package_rule_kind {
    PACKAGE_RULE_DENY,
    PACKAGE_RULE_ONLY,
    PACKAGE_RULE_EXCEPTION,
    PACKAGE_RULE_PIN,
    /* Never matched. Its `versions` is the number of its pins, and its `note` has its remarks. */
    PACKAGE_RULE_LOCKFILE,
    PACKAGE_RULE_TOOL,          /* a build tool, which passes as if a lockfile pinned it */
    PACKAGE_RULE_ANY_AGE,       /* of min_age.except */
    PACKAGE_RULE_MAY_RUN_CODE,  /* of install_scripts.allow */
    PACKAGE_RULE_LICENSE_ALLOW, /* these two are under LICENSE_RULES_KEY */
    PACKAGE_RULE_LICENSE_DENY,
};

#define LICENSE_RULES_KEY SLICE("licenses")

struct package_rule {
    enum package_rule_kind kind;
    struct slice glob;
    struct slice versions; /* a version range, or a pin's exact version */
    struct slice written, source;
    struct slice note;      /* an exception's `why`, or a pin's checksums */
    uint64_t until_us;      /* when an exception ends */
    enum package_part part; /* of a pin */
};

struct package_key {
    char text[1 + PACKAGE_NAME_MAX];
};

struct package_key package_rule_key(enum ecosystem ecosystem, const char *glob);
void package_rule_pack(const struct package_rule *rule, struct buffer *out);
/* The result points into `value`. */
struct package_rule package_rule_unpack(struct slice value);

static inline struct slice policy_package_rules(const struct policy *policy)
{
    return (struct slice){policy_strings(policy) + policy->packages.rules,
                          policy->packages.rules_size};
}
