/*
 * The most specific rule wins. A subject gives a sequence of groups, most specific first: for a
 * name, itself, each shorter suffix, and the star; for an address, each shorter prefix, and the
 * star. The first group with a rule for the port decides, and within it the narrowest rule does.
 */
#include "lib/policy/match.h"

static void add_group(struct candidates *candidates, const struct policy *policy, struct slice key,
                      bool whole_name)
{
    uint16_t tag;
    const struct rule_group *found = &policy_buckets(policy)[policy_find_bucket(policy, key, &tag)];

    if (found->count > 0)
        candidates->groups[candidates->count++] =
            (struct group){policy_rules(policy) + found->first, found->count, whole_name};
}

void match_name(struct candidates *candidates, const struct policy *policy, const struct name *name)
{
    struct slice suffix = name_slice(name);

    candidates->count = 0;
    add_group(candidates, policy, suffix, true);
    while (slice_cut(suffix, '.', NULL, &suffix))
        add_group(candidates, policy, suffix, false);
    add_group(candidates, policy, SLICE(""), false);
}

void match_address(struct candidates *candidates, const struct policy *policy,
                   const struct address *address)
{
    candidates->count = 0;
    for (size_t i = 0; i < policy->prefix_count; i++) {
        struct range range = range_around(address, MIN(policy->prefixes[i], 128));
        struct range_key key = range_key_for(&range);
        if (range_contains(&range, address))
            add_group(candidates, policy, SLICE_OF_OBJECT(key), range.bits == 128);
    }
}

void match_star(struct candidates *candidates, const struct policy *policy)
{
    candidates->count = 0;
    add_group(candidates, policy, SLICE(""), false);
}

static bool covers_host(const struct group *group, const struct rule *rule)
{
    return rule->scope != (group->whole_name ? SCOPE_BELOW : SCOPE_EXACT);
}

/* By host, then by port, then deny before allow, so that the order of rules never matters. */
static uint32_t rank(const struct rule *rule)
{
    return (uint32_t)(rule->scope == SCOPE_EXACT) << 19 | (uint32_t)rule->port_rank << 3 |
           (uint32_t)!rule->allows << 2 | (uint32_t)rule->allows_private << 1 | rule->grants;
}

const struct rule *match_winner(const struct candidates *candidates, unsigned port, bool udp,
                                const struct group **from)
{
    const struct rule *best = NULL;

    for (size_t g = 0; g < candidates->count && !best; g++) {
        const struct group *group = &candidates->groups[g];
        for (size_t i = 0; i < group->count; i++) {
            const struct rule *rule = &group->rules[i];
            if (covers_host(group, rule) && (udp ? rule->on_udp : rule->on_tcp) &&
                rule->low_port <= port && port <= rule->high_port &&
                (!best || rank(rule) > rank(best)))
                best = rule;
        }
        if (from)
            *from = group;
    }
    return best;
}
