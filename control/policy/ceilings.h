/* The ceilings in force: at most one for the site, whose tenant is "", and one for each tenant. */
#pragma once

#include "control/policy/cache.h"

struct policy_ceiling {
    struct list link;
    char tenant[SANDBOX_NAME_MAX + 1];
    struct cached_policy *policy; /* NULL until the first refresh has finished */
    struct cached_policy
        *next; /* during a refresh: the replacement, or NULL to remove the ceiling */
};

struct policy_ceilings {
    struct list all;
};

static inline struct policy_ceiling *ceiling_of(struct list *link)
{
    return CONTAINER_OF(link, struct policy_ceiling, link);
}

/* Returns the tenant's entry, which is added if it is missing. Returns NULL if memory runs out. */
struct policy_ceiling *ceilings_ensure(struct policy_ceilings *ceilings, const char *tenant);

/* Returns NULL if the tenant has no ceiling. */
const struct cached_policy *ceilings_find(const struct policy_ceilings *ceilings,
                                          const char *tenant);

/* Fails if a sandbox of this tenant would be under a ceiling that has never compiled. */
MUST_CHECK int ceilings_check(const struct policy_ceilings *ceilings, const char *tenant,
                              struct error *error);

/*
 * Replaces `policy` with `next`, unless the two are equal or that would replace a valid ceiling
 * with a broken one. Returns whether the ceiling changed. An entry that is left without a policy is
 * freed.
 */
bool ceiling_apply_next(struct policy_ceiling *ceiling, struct policy_cache *cache);
