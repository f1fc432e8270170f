/*
 * The most specific rule wins. A subject gives a sequence of groups, most specific first: for a
 * name, itself, each shorter suffix, and the star; for an address, each shorter prefix, and the
 * star. The first group with a rule for the port decides, and within it the narrowest rule does.
 */
#include "lib/policy/decide.h"

struct group {
    const struct rule *rules;
    size_t count;
    bool whole_name; /* its key is the subject itself, not a suffix of it */
};

/* A name has at most 127 labels, and an address 129 prefixes. */
struct candidates {
    size_t count;
    struct group groups[130];
};

static void add_group(struct candidates *candidates, const struct policy *policy, struct slice key,
                      bool whole_name)
{
    const struct rule_group *found = &policy_buckets(policy)[policy_find_bucket(policy, key)];

    if (found->count > 0)
        candidates->groups[candidates->count++] =
            (struct group){policy_rules(policy) + found->first, found->count, whole_name};
}

static void gather_for_name(struct candidates *candidates, const struct policy *policy,
                            const struct name *name)
{
    struct slice suffix = name_slice(name);

    candidates->count = 0;
    add_group(candidates, policy, suffix, true);
    while (slice_cut(suffix, '.', NULL, &suffix))
        add_group(candidates, policy, suffix, false);
    add_group(candidates, policy, SLICE(""), false);
}

static void gather_for_address(struct candidates *candidates, const struct policy *policy,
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

static bool covers_host(const struct group *group, const struct rule *rule)
{
    return rule->scope != (group->whole_name ? SCOPE_BELOW : SCOPE_EXACT);
}

/* By host, then by port, then deny before allow, so that the order of rules never matters. */
static uint32_t rank(const struct rule *rule)
{
    return (uint32_t)(rule->scope == SCOPE_EXACT) << 18 | (uint32_t)rule->port_rank << 2 |
           (uint32_t)!rule->allows << 1 | rule->allows_private;
}

/* Also gives the group that it came from, unless `from` is NULL. */
static const struct rule *find_winner(const struct candidates *candidates, unsigned port,
                                      const struct group **from)
{
    const struct rule *best = NULL;

    for (size_t g = 0; g < candidates->count && !best; g++) {
        const struct group *group = &candidates->groups[g];
        for (size_t i = 0; i < group->count; i++) {
            const struct rule *rule = &group->rules[i];
            if (covers_host(group, rule) && rule->low_port <= port && port <= rule->high_port &&
                (!best || rank(rule) > rank(best)))
                best = rule;
        }
        if (from)
            *from = group;
    }
    return best;
}

static struct decision decision_from(const struct policy *policy, const struct rule *rule)
{
    if (!rule)
        return decision_deny(REASON_NOT_ALLOWED);

    bool by_star = rule->scope == SCOPE_ANY;
    enum reason denial = by_star ? REASON_NOT_ALLOWED : REASON_DENIED_BY_RULE;
    return (struct decision){
        .verdict = rule->allows ? VERDICT_ALLOW : VERDICT_DENY,
        .reason = rule->allows ? REASON_NONE : denial,
        .rule = policy_strings(policy) + rule->label,
        .by_star = by_star,
        .allows_private = rule->allows_private,
    };
}

/* What the address rules say, without the star. `exact` tells a rule for this address alone. */
static struct decision ask_address_rules(const struct policy *policy, const struct address *address,
                                         uint16_t port, bool *exact)
{
    struct candidates candidates;
    const struct group *group = NULL;

    gather_for_address(&candidates, policy, address);
    const struct rule *rule = find_winner(&candidates, port, &group);
    *exact = rule && group->whole_name;
    return decision_from(policy, rule);
}

struct decision decide_resolved(const struct judge *judge, const struct decision *named,
                                const struct address *address, uint16_t port)
{
    struct address embedded;
    bool exact;

    if (!decision_allows(named))
        return *named;
    if (!address_is_ipv4(address) && guard_embedded_ipv4(address, &embedded)) {
        struct decision inner = ask_address_rules(judge->policy, &embedded, port, &exact);
        if (inner.reason == REASON_DENIED_BY_RULE)
            return inner;
    }

    struct decision by_address = ask_address_rules(judge->policy, address, port, &exact);
    if (by_address.reason == REASON_DENIED_BY_RULE)
        return by_address;
    switch (guard_classify(judge->guard, address)) {
    case ADDRESS_PUBLIC:
        return *named;
    case ADDRESS_PRIVATE:
        return named->allows_private || decision_allows(&by_address)
                   ? *named
                   : decision_deny(REASON_PRIVATE_ADDRESS);
    default:
        return exact ? *named : decision_deny(REASON_SPECIAL_ADDRESS);
    }
}

static struct decision ask_network_rules(const struct judge *judge, const struct authority *target)
{
    const struct policy *policy = judge->policy;
    struct candidates candidates;
    bool exact;

    if (target->name.length > 0) {
        gather_for_name(&candidates, policy, &target->name);
        return decision_from(policy, find_winner(&candidates, target->port, NULL));
    }

    struct decision decision = ask_address_rules(policy, &target->address, target->port, &exact);
    if (!decision.rule) {
        candidates.count = 0;
        add_group(&candidates, policy, SLICE(""), false);
        decision = decision_from(policy, find_winner(&candidates, target->port, NULL));
    }
    return decide_resolved(judge, &decision, &target->address, target->port);
}

/* A listed registry needs no network rule, but a rule that denies its host by name still holds. */
static struct decision judge_registry(const struct judge *judge, const struct registry *registry,
                                      const struct decision *by_network)
{
    if (by_network->reason == REASON_DENIED_BY_RULE)
        return *by_network;
    if (!policy_lists_registry(judge->policy, registry->name))
        return (struct decision){.reason = REASON_REGISTRY_NOT_ALLOWED, .unlisted = registry->name};
    return (struct decision){.verdict = VERDICT_ALLOW, .registry = registry};
}

/* Of the registries that have this door at the target, one that the policy lists comes first. */
static const struct registry *find_registry(const struct judge *judge,
                                            const struct authority *target, enum registry_door door)
{
    const struct registry *found = NULL;

    for (size_t i = 0; judge->policy->governs_packages && i < judge->registries->count; i++) {
        const struct registry *registry = &judge->registries->all[i];
        if (registry_door_at(registry, target) == door &&
            (!found || policy_lists_registry(judge->policy, registry->name)))
            found = registry;
    }
    return found;
}

/* Whoever is denied a registry's host wants --packages, also under a policy that has none yet. */
static struct decision note_unlisted(const struct judge *judge, const struct authority *target,
                                     struct decision decision)
{
    for (size_t i = 0; decision.reason == REASON_NOT_ALLOWED && i < judge->registries->count; i++)
        if (registry_door_at(&judge->registries->all[i], target) == DOOR_CLEAR &&
            !policy_lists_registry(judge->policy, judge->registries->all[i].name))
            decision.unlisted = judge->registries->all[i].name;
    return decision;
}

struct decision decide_connection(const struct judge *judge, const struct authority *target)
{
    struct decision by_network = ask_network_rules(judge, target);
    const struct registry *registry = find_registry(judge, target, DOOR_CLEAR);

    if (registry && decision_allows(&by_network)) {
        by_network.registry = registry;
        return by_network;
    }
    if (registry)
        return judge_registry(judge, registry, &by_network);
    /* A tunnel would carry packages past the cache. */
    if (by_network.reason != REASON_DENIED_BY_RULE && find_registry(judge, target, DOOR_TLS))
        return decision_deny(REASON_REGISTRY_GOVERNED);
    return note_unlisted(judge, target, by_network);
}

struct decision decide_request(const struct judge *judge, const struct authority *target,
                               struct slice path)
{
    const struct registry *match = NULL;
    struct slice shortest = {0}, below = {0};

    if (!find_registry(judge, target, DOOR_CLEAR))
        return decide_connection(judge, target);
    for (size_t i = 0; i < judge->registries->count; i++) {
        const struct registry *registry = &judge->registries->all[i];
        if (!registry_match(registry, target, path, &below) ||
            (match && below.size > shortest.size))
            continue;
        if (!match || below.size < shortest.size ||
            policy_lists_registry(judge->policy, registry->name))
            match = registry;
        shortest = below;
    }

    struct decision by_network = ask_network_rules(judge, target);
    return match ? judge_registry(judge, match, &by_network) : by_network;
}

struct lookup {
    const struct judge *judge;
    const struct candidates *candidates;
    struct authority target;
    struct decision decision;
    bool beyond_web;
};

static void try_port(struct lookup *lookup, unsigned port)
{
    const struct judge *judge = lookup->judge;

    if (port > UINT16_MAX || (lookup->beyond_web && !lookup->decision.registry))
        return;
    lookup->target.port = (uint16_t)port;

    struct decision decision =
        judge->policy->governs_packages
            ? decide_connection(judge, &lookup->target)
            : decision_from(judge->policy, find_winner(lookup->candidates, port, NULL));
    if (!decision_allows(&decision)) {
        if (lookup->decision.reason == REASON_NOT_ALLOWED && !lookup->decision.rule)
            lookup->decision = decision;
        return;
    }
    /* An origin that may be dialled needs its real address, so that outranks the cache. */
    if (!decision_allows(&lookup->decision) || (lookup->decision.registry && !decision.registry))
        lookup->decision = decision;
    lookup->beyond_web |= !port_is_web((uint16_t)port);
}

/* The verdict changes only at a rule's or a registry's edge, so those ports stand for all. */
struct decision decide_lookup(const struct judge *judge, const struct name *name, bool *beyond_web)
{
    static const uint16_t web_edges[] = {80, 443, 81, 444};
    struct candidates candidates;
    struct lookup lookup = {
        judge, &candidates, {.name = *name}, decision_deny(REASON_NOT_ALLOWED), false};

    gather_for_name(&candidates, judge->policy, name);
    for (size_t i = 0; i < ARRAY_SIZE(web_edges); i++)
        try_port(&lookup, web_edges[i]);
    for (size_t g = 0; g < candidates.count; g++) {
        for (size_t i = 0; i < candidates.groups[g].count; i++) {
            try_port(&lookup, candidates.groups[g].rules[i].low_port);
            try_port(&lookup, candidates.groups[g].rules[i].high_port + 1U);
        }
    }
    for (size_t r = 0; judge->policy->governs_packages && r < judge->registries->count; r++) {
        const struct registry *registry = &judge->registries->all[r];
        lookup.target.port = 0;
        for (size_t i = registry_door_at(registry, &lookup.target) ? registry->root_count : 0;
             i-- > 0;) {
            try_port(&lookup, registry->roots[i].clear_port);
            try_port(&lookup, registry->roots[i].authority.port + 1U);
        }
    }
    *beyond_web = lookup.beyond_web;
    lookup.target.port = 0;
    return note_unlisted(judge, &lookup.target, lookup.decision);
}

void record_add_decision(struct record *record, const struct policy *policy,
                         const struct decision *decision)
{
    record_add_verdict(record, decision->verdict, decision->reason);
    record_add_text(record, FIELD_RULE, decision->rule);
    record_add_text(record, FIELD_REGISTRY, decision->unlisted);
    record_add_slice(record, FIELD_POLICY, SLICE_OF_FIELD(policy->short_digest));
}
