#include "lib/policy/decide.h"

#include "lib/policy/match.h"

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
        .forbidden = !rule->allows && !by_star,
        .allows_private = rule->allows_private,
    };
}

static struct decision by_ceiling(struct decision denial)
{
    denial.reason = REASON_DENIED_BY_CEILING;
    return denial;
}

/* For a denial by the sandbox's own rules, which is all that observe mode relaxes. */
static struct decision observe(const struct judge *judge, struct decision decision)
{
    if (judge->layers[LAYER_OWN]->observes && decision.verdict == VERDICT_DENY && !judge->udp)
        decision.verdict = VERDICT_WOULD_DENY;
    return decision;
}

/* `exact` tells a rule for this address alone. */
static const struct rule *find_address_rule(const struct policy *policy,
                                            const struct address *address, uint16_t port, bool udp,
                                            bool *exact)
{
    struct candidates candidates;
    const struct group *group = NULL;

    match_address(&candidates, policy, address);
    const struct rule *rule = match_winner(&candidates, port, udp, &group);
    *exact = rule && group->whole_name;
    return rule;
}

/* One layer's word on an address: a deny rule that covers it, and the guard's demand. */
struct inspection {
    const struct rule *denial;
    enum reason lacking;
};

static struct inspection inspect(const struct judge *judge, enum layer layer,
                                 const struct decision *named, const struct address *address,
                                 uint16_t port)
{
    const struct policy *policy = judge->layers[layer];
    struct inspection found = {0};
    struct address embedded;
    bool exact;

    if (!address_is_ipv4(address) && guard_embedded_ipv4(address, &embedded)) {
        const struct rule *inner = find_address_rule(policy, &embedded, port, judge->udp, &exact);
        found.denial = inner && !inner->allows ? inner : NULL;
    }

    const struct rule *rule = find_address_rule(policy, address, port, judge->udp, &exact);
    bool granted = rule && rule->allows && rule->grants;
    enum address_class class = guard_classify(judge->guard, address);
    if (rule && !rule->allows)
        found.denial = rule;
    if (layer != LAYER_OWN && !policy->lists_allowed)
        return found;
    if (class == ADDRESS_PRIVATE && !granted && !(named->allows_private >> layer & 1))
        found.lacking = REASON_PRIVATE_ADDRESS;
    if (class == ADDRESS_SPECIAL && !(granted && exact))
        found.lacking = REASON_SPECIAL_ADDRESS;
    return found;
}

struct decision decide_resolved(const struct judge *judge, const struct decision *named,
                                const struct address *address, uint16_t port)
{
    if (!decision_allows(named) || named->place == PLACE_HOST)
        return *named;

    struct inspection own = inspect(judge, LAYER_OWN, named, address, port);
    struct decision decision =
        own.denial ? observe(judge, decision_from(judge->layers[LAYER_OWN], own.denial)) : *named;
    if (decision_allows(&decision) && own.lacking != REASON_NONE)
        return decision_deny(own.lacking);
    for (enum layer layer = LAYER_SITE_CEILING; decision_allows(&decision) && layer < LAYER_COUNT;
         layer++) {
        struct inspection above = judge->layers[layer] ? inspect(judge, layer, named, address, port)
                                                       : (struct inspection){0};
        if (above.denial || above.lacking != REASON_NONE)
            return by_ceiling(decision_from(judge->layers[layer], above.denial));
    }
    return decision;
}

static enum place place_of(const struct name *name)
{
    struct slice text = name_slice(name);

    if (!slice_strip_suffix(&text, NAME_OF_GATEWAY) ||
        (text.size > 0 && !slice_ends_with(text, ".")))
        return PLACE_OUTSIDE;
    return text.size == 0 ? PLACE_GATEWAY : PLACE_HOST;
}

static struct decision ask_layer(const struct judge *judge, enum layer layer,
                                 const struct authority *target)
{
    const struct policy *policy = judge->layers[layer];
    struct candidates candidates;
    const struct group *group = NULL;
    bool exact;

    if (target->name.length == 0) {
        const struct rule *rule =
            find_address_rule(policy, &target->address, target->port, judge->udp, &exact);
        match_star(&candidates, policy);
        return decision_from(
            policy, rule ? rule : match_winner(&candidates, target->port, judge->udp, NULL));
    }
    match_name(&candidates, policy, &target->name);

    const struct rule *rule = match_winner(&candidates, target->port, judge->udp, &group);
    /* No wildcard reaches the host. */
    if (rule && rule->allows && rule->scope != SCOPE_EXACT && place_of(&target->name) == PLACE_HOST)
        rule = NULL;

    struct decision decision = decision_from(policy, rule);
    decision.by_wildcard = rule && rule->allows && !group->whole_name;
    return decision;
}

static struct decision ask_network_rules(const struct judge *judge, const struct authority *target)
{
    enum place place = place_of(&target->name);

    if (place == PLACE_GATEWAY)
        return (struct decision){target->port == 80 && !judge->udp ? VERDICT_ALLOW : VERDICT_DENY,
                                 target->port == 80 && !judge->udp ? REASON_NONE
                                                                   : REASON_PROTOCOL_NOT_ALLOWED,
                                 .place = place};
    if (judge->layers[LAYER_OWN]->quarantined)
        return (struct decision){.reason = REASON_QUARANTINED, .forbidden = true};

    struct decision decision = ask_layer(judge, LAYER_OWN, target);
    decision.place = place;
    if (place == PLACE_OUTSIDE)
        decision = observe(judge, decision);
    for (enum layer layer = LAYER_SITE_CEILING; layer < LAYER_COUNT; layer++) {
        if (!judge->layers[layer])
            continue;

        struct decision above = ask_layer(judge, layer, target);
        decision.allows_private |= (uint8_t)(above.allows_private << layer);
        if (!decision_allows(&above) && (above.rule || judge->layers[layer]->lists_allowed)) {
            above.forbidden |= decision.forbidden && !decision_allows(&decision);
            decision = by_ceiling(above);
        }
    }
    return target->name.length > 0
               ? decision
               : decide_resolved(judge, &decision, &target->address, target->port);
}

static bool governs_packages(const struct judge *judge)
{
    for (enum layer layer = 0; layer < LAYER_COUNT; layer++)
        if (judge->layers[layer] && judge->layers[layer]->governs_packages)
            return !judge->udp;
    return false;
}

static bool lists(const struct judge *judge, const struct registry *registry)
{
    return policy_lists_registry(judge->layers[LAYER_OWN], registry->name);
}

/* A listed registry needs no network rule, but a rule that denies its host by name still holds. */
static struct decision judge_registry(const struct judge *judge, const struct registry *registry,
                                      const struct decision *by_network)
{
    struct decision decision = {.verdict = VERDICT_ALLOW};

    if (by_network->forbidden && !decision_allows(by_network))
        return *by_network;
    for (enum layer layer = LAYER_SITE_CEILING; layer < LAYER_COUNT; layer++)
        if (judge->layers[layer] && judge->layers[layer]->governs_packages &&
            !policy_lists_registry(judge->layers[layer], registry->name))
            return decision_deny(REASON_DENIED_BY_CEILING);
    if (by_network->forbidden)
        decision = *by_network;
    else if (!lists(judge, registry))
        decision = observe(judge, (struct decision){.reason = REASON_REGISTRY_NOT_ALLOWED,
                                                    .unlisted = registry->name});
    decision.registry = decision_allows(&decision) ? registry : NULL;
    return decision;
}

/* Of the registries that have this door at the target, one that the policy lists comes first. */
static const struct registry *find_registry(const struct judge *judge,
                                            const struct authority *target, enum registry_door door)
{
    const struct registry *found = NULL;

    for (size_t i = 0; i < judge->registries->count; i++) {
        const struct registry *registry = &judge->registries->all[i];
        if (registry_door_at(registry, target) == door && (!found || lists(judge, registry)))
            found = registry;
    }
    return found;
}

struct decision decide_dial(const struct judge *judge, const struct authority *target)
{
    struct decision decision = ask_network_rules(judge, target);

    /* A tunnel would carry packages past the cache. */
    if (governs_packages(judge) && (decision_allows(&decision) || !decision.forbidden) &&
        find_registry(judge, target, DOOR_TLS) && !find_registry(judge, target, DOOR_CLEAR))
        return decision_deny(REASON_REGISTRY_GOVERNED);
    return decision;
}

/* Whoever is denied a registry's host wants --packages, also under a policy that has none yet. */
static struct decision note_unlisted(const struct judge *judge, const struct authority *target,
                                     struct decision decision)
{
    const struct registry *registry =
        decision.reason == REASON_NOT_ALLOWED ? find_registry(judge, target, DOOR_CLEAR) : NULL;

    if (registry && !lists(judge, registry))
        decision.unlisted = registry->name;
    return decision;
}

struct decision decide_connection(const struct judge *judge, const struct authority *target)
{
    struct decision by_network = decide_dial(judge, target);
    const struct registry *registry =
        governs_packages(judge) ? find_registry(judge, target, DOOR_CLEAR) : NULL;

    if (!registry)
        return note_unlisted(judge, target, by_network);
    if (by_network.verdict != VERDICT_ALLOW)
        return judge_registry(judge, registry, &by_network);
    by_network.registry = registry;
    return by_network;
}

struct decision decide_request(const struct judge *judge, const struct authority *target,
                               struct slice path)
{
    const struct registry *match = NULL;
    struct slice shortest = {0}, below = {0};

    if (!governs_packages(judge) || !find_registry(judge, target, DOOR_CLEAR))
        return decide_connection(judge, target);
    for (size_t i = 0; i < judge->registries->count; i++) {
        const struct registry *registry = &judge->registries->all[i];
        if (!registry_match(registry, target, path, &below) ||
            (match && below.size > shortest.size))
            continue;
        if (!match || below.size < shortest.size || lists(judge, registry))
            match = registry;
        shortest = below;
    }

    struct decision by_network = ask_network_rules(judge, target);
    return match ? judge_registry(judge, match, &by_network) : by_network;
}

struct lookup {
    struct judge judge;
    /* The sandbox's own, where nothing else bears on the verdict; otherwise NULL. */
    const struct candidates *plain;
    struct authority target;
    struct decision decision;
    bool beyond_web;
};

/* An origin that may be dialled needs its real address, so that outranks the cache. */
static unsigned merit(const struct decision *decision)
{
    if (decision->verdict == VERDICT_ALLOW)
        return decision->registry && !decision->rule ? 4 : 5;
    if (decision->verdict == VERDICT_WOULD_DENY)
        return 3;
    return decision->forbidden ? 2 : decision->rule || decision->reason != REASON_NOT_ALLOWED;
}

static void try_port(struct lookup *lookup, unsigned port)
{
    const struct group *group = NULL;
    struct decision decision;

    if (port > UINT16_MAX || (lookup->beyond_web && merit(&lookup->decision) == 5))
        return;
    lookup->target.port = (uint16_t)port;
    if (lookup->plain) {
        const struct rule *rule = match_winner(lookup->plain, port, false, &group);
        decision = decision_from(lookup->judge.layers[LAYER_OWN], rule);
        decision.by_wildcard = rule && rule->allows && !group->whole_name;
    } else {
        decision = decide_connection(&lookup->judge, &lookup->target);
    }
    if (merit(&decision) > merit(&lookup->decision))
        lookup->decision = decision;
    lookup->beyond_web |=
        decision_allows(&decision) && (lookup->judge.udp || !port_is_web((uint16_t)port));
}

/* A verdict can change only where a rule's ports begin or end. */
static void try_edges(struct lookup *lookup, const struct candidates *candidates)
{
    for (size_t g = 0; g < candidates->count; g++) {
        for (size_t i = 0; i < candidates->groups[g].count; i++) {
            try_port(lookup, candidates->groups[g].rules[i].low_port);
            try_port(lookup, candidates->groups[g].rules[i].high_port + 1U);
        }
    }
}

static void try_registries(struct lookup *lookup)
{
    const struct registries *registries = lookup->judge.registries;

    for (const struct registry *each = registries->all; each < registries->all + registries->count;
         each++) {
        lookup->target.port = 0;
        for (size_t i = registry_door_at(each, &lookup->target) ? each->root_count : 0; i-- > 0;) {
            try_port(lookup, each->roots[i].clear_port);
            try_port(lookup, each->roots[i].authority.port + 1U);
        }
    }
}

struct decision decide_lookup(const struct judge *judge, const struct name *name, bool *beyond_web)
{
    static const uint16_t web_edges[] = {80, 443, 81, 444};
    const struct policy *own = judge->layers[LAYER_OWN];
    struct lookup lookup = {
        *judge, NULL, {.name = *name}, decision_deny(REASON_NOT_ALLOWED), false};
    struct candidates candidates;

    match_name(&candidates, own, name);
    if (!judge->layers[LAYER_SITE_CEILING] && !judge->layers[LAYER_TENANT_CEILING] &&
        !own->governs_packages && !own->observes && !own->quarantined &&
        place_of(name) == PLACE_OUTSIDE)
        lookup.plain = &candidates;
    for (size_t i = 0; i < ARRAY_SIZE(web_edges); i++)
        try_port(&lookup, web_edges[i]);
    try_edges(&lookup, &candidates);
    lookup.plain = NULL;
    for (enum layer layer = LAYER_SITE_CEILING; layer < LAYER_COUNT; layer++) {
        if (!judge->layers[layer])
            continue;
        match_name(&candidates, judge->layers[layer], name);
        try_edges(&lookup, &candidates);
    }
    if (governs_packages(judge))
        try_registries(&lookup);
    lookup.judge.udp = true;
    for (uint32_t i = 0; i < own->udp.count; i++)
        try_port(&lookup, own->udp.ports[i]);
    *beyond_web = lookup.beyond_web;
    lookup.target.port = 0;
    return note_unlisted(judge, &lookup.target, lookup.decision);
}

uint64_t judge_limit(const struct judge *judge, enum limit limit, uint64_t otherwise)
{
    uint64_t lowest = UNLIMITED;

    for (enum layer layer = 0; layer < LAYER_COUNT; layer++)
        if (judge->layers[layer])
            lowest = MIN(lowest, judge->layers[layer]->limits[limit]);
    return lowest == UNLIMITED ? otherwise : lowest;
}

void record_add_decision(struct record *record, const struct judge *judge,
                         const struct decision *decision)
{
    record_add_verdict(record, decision->verdict, decision->reason);
    record_add_text(record, FIELD_RULE, decision->rule);
    if (!decision->registry)
        record_add_text(record, FIELD_REGISTRY, decision->unlisted);
    record_add_slice(record, FIELD_POLICY, SLICE_OF_FIELD(judge->layers[LAYER_OWN]->short_digest));
}
