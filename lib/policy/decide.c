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
        .asks = rule->asks,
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
    /* Nobody is asked, so nothing private opens. */
    if (judge->layers[LAYER_OWN]->observes && decision.asks && !judge->udp) {
        decision.verdict = VERDICT_WOULD_DENY;
        decision.reason = REASON_APPROVAL_NEEDED;
        decision.asks = decision.allows_private = 0;
    }
    return decision;
}

/* `exact` tells a rule for this address alone. */
static const struct rule *find_address_rule(const struct policy *policy,
                                            const struct address *address, uint16_t port, bool udp,
                                            bool *exact)
{
    struct candidates candidates;

    match_address(&candidates, policy, address);

    struct match match = match_winner(&candidates, port, udp, NULL);
    *exact = match.rule && match.whole_name;
    return match.rule;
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
    bool exact, asks = false;

    if (!address_is_ipv4(address) && guard_embedded_ipv4(address, &embedded)) {
        const struct rule *inner = find_address_rule(policy, &embedded, port, judge->udp, &exact);
        found.denial = inner && !inner->allows ? inner : NULL;
        asks = inner && inner->asks;
    }

    const struct rule *rule = find_address_rule(policy, address, port, judge->udp, &exact);
    const bool is_asked = named->asks >> layer & 1;
    bool granted =
        rule && rule->allows && rule->grants && (!rule->asks || (is_asked && named->by_address));
    enum address_class class = guard_classify(judge->guard, address);
    if (rule && !rule->allows)
        found.denial = rule;
    /* A person is asked before a name is looked up, so for its addresses it is too late. */
    if ((asks || (rule && rule->asks)) && !is_asked && !(layer == LAYER_OWN && policy->observes))
        found.lacking = REASON_APPROVAL_NEEDED;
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
    struct decision decision = *named;
    if (own.denial) {
        const struct decision denial =
            observe(judge, decision_from(judge->layers[LAYER_OWN], own.denial));
        if (!decision_allows(&denial))
            return denial;
        decision.verdict = denial.verdict;
        decision.reason = denial.reason;
        decision.rule = denial.rule;
    }
    if (own.lacking != REASON_NONE)
        return decision_deny(own.lacking);
    for (enum layer layer = LAYER_SITE_CEILING; layer < LAYER_COUNT; layer++) {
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

static struct decision decision_from_match(const struct policy *policy, const struct match *match)
{
    struct decision decision = decision_from(policy, match->rule);

    decision.by_wildcard = match->rule && match->rule->allows && !match->whole_name;
    decision.by_request = match->by_request;
    decision.by_path = match->by_path;
    decision.inspects = match->by_request || (match->rule && match->rule->inspects);
    return decision;
}

static struct decision ask_layer(const struct judge *judge, enum layer layer,
                                 const struct authority *target, const struct request_view *request)
{
    const struct policy *policy = judge->layers[layer];
    struct candidates candidates;
    bool exact;

    if (target->name.length == 0) {
        const struct rule *rule =
            find_address_rule(policy, &target->address, target->port, judge->udp, &exact);
        if (rule)
            return decision_from(policy, rule);
        match_star(&candidates, policy);
    } else {
        match_name(&candidates, policy, &target->name);
    }

    struct match match = match_winner(&candidates, target->port, judge->udp, request);
    /* No wildcard reaches the host. */
    if (match.rule && match.rule->allows && match.rule->scope != SCOPE_EXACT &&
        place_of(&target->name) == PLACE_HOST)
        match.rule = NULL;

    struct decision decision = decision_from_match(policy, &match);
    decision.by_wildcard &= target->name.length > 0;
    if (layer == LAYER_OWN && policy->secret_count > 0)
        decision.secrets = (uint16_t)match_secrets(&candidates, target->port);
    decision.inspects |= decision.secrets != 0;
    if (request && match.by_request && decision.reason == REASON_NOT_ALLOWED)
        decision.reason = REASON_REQUEST_NOT_ALLOWED;
    return decision;
}

static struct decision ask_rules(const struct judge *judge, const struct authority *target,
                                 const struct request_view *request)
{
    enum place place = place_of(&target->name);
    bool is_page = target->port == 80 && !judge->udp;

    if (place == PLACE_GATEWAY)
        return (struct decision){is_page ? VERDICT_ALLOW : VERDICT_DENY,
                                 is_page ? REASON_NONE : REASON_PROTOCOL_NOT_ALLOWED,
                                 .place = place};
    if (judge->layers[LAYER_OWN]->quarantined)
        return (struct decision){.reason = REASON_QUARANTINED, .forbidden = true};

    struct decision decision = ask_layer(judge, LAYER_OWN, target, request);
    decision.place = place;
    decision.by_address = target->name.length == 0;
    if (place == PLACE_OUTSIDE)
        decision = observe(judge, decision);
    for (enum layer layer = LAYER_SITE_CEILING; layer < LAYER_COUNT; layer++) {
        if (!judge->layers[layer])
            continue;

        struct decision above = ask_layer(judge, layer, target, request);
        decision.allows_private |= (uint8_t)(above.allows_private << layer);
        if (above.asks && decision_allows(&decision)) {
            decision.asks |= (uint8_t)(1U << layer);
            decision.rule = decision.verdict == VERDICT_ALLOW ? above.rule : decision.rule;
        }
        decision.inspects |= above.inspects;
        decision.by_request |= above.by_request;
        decision.by_path |= above.by_path;
        if (!decision_allows(&above) && (above.rule || judge->layers[layer]->lists_allowed)) {
            above.forbidden |= decision.forbidden && !decision_allows(&decision);
            decision = by_ceiling(above);
        }
    }
    if (decision.asks && judge->udp)
        return (struct decision){.reason = REASON_APPROVAL_NEEDED, .rule = decision.rule};
    return target->name.length > 0
               ? decision
               : decide_resolved(judge, &decision, &target->address, target->port);
}

struct decision decide_method_and_path(const struct judge *judge, const struct authority *target,
                                       struct slice method, struct slice path)
{
    char decoded_storage[PATH_JUDGED_MAX], read_storage[PATH_JUDGED_MAX];
    struct buffer decoded = BUFFER_IN(decoded_storage), read = BUFFER_IN(read_storage);
    bool by_path = decide_dial(judge, target).by_path;
    int found = by_path ? path_decode(path, &decoded) : 0;
    unsigned readings = (unsigned)found;
    struct decision plainest = {0};
    uint8_t asks = 0;

    if (found < 0)
        return decision_deny(REASON_AMBIGUOUS_REQUEST);
    for (enum layer layer = 0; by_path && layer < LAYER_COUNT; layer++)
        readings |= judge->layers[layer] ? judge->layers[layer]->path_readings : 0;
    for (unsigned reading = 0; reading <= readings; reading++) {
        if (reading & ~readings)
            continue;
        buffer_clear(&read);
        path_read(buffer_slice(&decoded), reading, &read);

        struct decision decision =
            ask_rules(judge, target,
                      &(struct request_view){method_find(method), buffer_slice(&read), reading});
        if (reading > 0 && decision.reason == REASON_REQUEST_NOT_ALLOWED)
            decision.reason = REASON_AMBIGUOUS_REQUEST;
        if (!decision_allows(&decision))
            return decision;
        if (reading == 0 ||
            (plainest.verdict == VERDICT_ALLOW && decision.verdict == VERDICT_WOULD_DENY))
            plainest = decision;
        asks |= decision.asks;
    }
    plainest.asks = asks;
    return plainest;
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
    return policy_lists_registry(judge->layers[LAYER_OWN], registry->name) &&
           registry_serves_tenant(registry, judge->tenant);
}

/* A listed registry needs no network rule, but a rule that denies its host by name still holds. */
static struct decision judge_registry(const struct judge *judge, const struct registry *registry,
                                      const struct decision *by_network)
{
    struct decision decision = {.verdict = VERDICT_ALLOW};

    if (by_network->forbidden && !decision_allows(by_network))
        return *by_network;
    if (!registry_serves_tenant(registry, judge->tenant))
        return decision_deny(REASON_REGISTRY_RESERVED);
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
    decision.inspects = decision.registry != NULL;
    return decision;
}

/* Of the registries at the target, one that the policy lists comes first. */
static const struct registry *find_registry(const struct judge *judge,
                                            const struct authority *target)
{
    const struct registry *found = NULL;

    for (size_t i = 0; i < judge->registries->count; i++) {
        const struct registry *registry = &judge->registries->all[i];
        if (registry_is_at(registry, target) && (!found || lists(judge, registry)))
            found = registry;
    }
    return found;
}

struct decision decide_dial(const struct judge *judge, const struct authority *target)
{
    return ask_rules(judge, target, NULL);
}

/* Whoever is denied a registry's host wants --packages, also under a policy that has none yet. */
static struct decision note_unlisted(const struct judge *judge, const struct authority *target,
                                     struct decision decision)
{
    const struct registry *registry =
        decision.reason == REASON_NOT_ALLOWED ? find_registry(judge, target) : NULL;

    if (registry && !lists(judge, registry) && registry_serves_tenant(registry, judge->tenant))
        decision.unlisted = registry->name;
    return decision;
}

struct decision decide_connection(const struct judge *judge, const struct authority *target)
{
    struct decision by_network = decide_dial(judge, target);
    const struct registry *registry = governs_packages(judge) ? find_registry(judge, target) : NULL;

    if (!registry)
        return note_unlisted(judge, target, by_network);
    if (by_network.verdict != VERDICT_ALLOW)
        return judge_registry(judge, registry, &by_network);
    by_network.registry = registry;
    by_network.inspects = true;
    return by_network;
}

struct decision decide_registry(const struct judge *judge, const struct registry *registry)
{
    const struct decision by_network = decide_dial(judge, &registry->roots[0].authority);
    return judge_registry(judge, registry, &by_network);
}

/* The longest root decides. Only where that is not listed can a listed registry have the request by
 * one of its other names, and it then fetches from its own root. */
static const struct registry *match_registry(const struct judge *judge,
                                             const struct authority *target, struct slice path)
{
    const struct registry *by_root = NULL, *otherwise = NULL;
    size_t best_root = 0, best_other = 0;

    for (size_t i = 0; i < judge->registries->count; i++) {
        const struct registry *registry = &judge->registries->all[i];
        const size_t merit = registry_match(registry, target, path).merit;
        const bool is_listed = merit > 0 && lists(judge, registry);
        if (merit >= REGISTRY_URL_MAX && 2 * merit + is_listed > best_root) {
            by_root = registry;
            best_root = 2 * merit + is_listed;
        } else if (merit < REGISTRY_URL_MAX && merit + is_listed * REGISTRY_URL_MAX > best_other) {
            otherwise = registry;
            best_other = merit + is_listed * REGISTRY_URL_MAX;
        }
    }
    return by_root && (best_root % 2 || best_other <= REGISTRY_URL_MAX) ? by_root : otherwise;
}

/* Whether an origin could take the path for one in a registry, though it is not spelt like one. */
static bool skirts_registry(const struct judge *judge, const struct authority *target,
                            struct slice path)
{
    char decoded_storage[PATH_JUDGED_MAX], read_storage[PATH_JUDGED_MAX];
    struct buffer decoded = BUFFER_IN(decoded_storage), read = BUFFER_IN(read_storage);

    if (path_decode(path, &decoded) < 0)
        return true;
    path_read(buffer_slice(&decoded), READING_ALL, &read);
    for (size_t i = 0; i < buffer_size(&read); i++)
        read_storage[i] = ascii_lower(read_storage[i]);

    struct slice plain = buffer_slice(&read);
    if (plain.size > 1)
        slice_strip_suffix(&plain, "/");
    for (const struct registry *each = judge->registries->all;
         each < judge->registries->all + judge->registries->count; each++) {
        if (registry_match(each, target, plain).root)
            return true;
        for (size_t i = registry_is_at(each, target) ? each->root_count : 0; i-- > 0;) {
            struct slice rest = plain;
            if (slice_strip_prefix_nocase(&rest, registry_root_path(&each->roots[i]).data) &&
                (rest.size == 0 || rest.data[0] == '/'))
                return true;
        }
    }
    return false;
}

/* Takes the registry's name off a path on the gateway's own host. */
static struct slice take_mirror_name(struct slice *path)
{
    struct slice name = {0};

    if (slice_strip_prefix(path, MIRROR_PATH) && slice_cut(*path, '/', &name, NULL))
        *path = slice_skip(*path, name.size);
    return name;
}

struct decision decide_request(const struct judge *judge, const struct authority *target,
                               struct slice path)
{
    struct decision by_network = decide_dial(judge, target);
    const struct registry *registry;

    if (by_network.place == PLACE_GATEWAY) {
        registry = registries_find(judge->registries, take_mirror_name(&path));
        return registry && decision_allows(&by_network) ? decide_registry(judge, registry)
                                                        : by_network;
    }
    if (!governs_packages(judge) || !find_registry(judge, target))
        return note_unlisted(judge, target, by_network);
    if ((registry = match_registry(judge, target, path)))
        return judge_registry(judge, registry, &by_network);
    return decision_allows(&by_network) && skirts_registry(judge, target, path)
               ? decision_deny(REASON_AMBIGUOUS_REQUEST)
               : by_network;
}

struct registry_match decision_locate(const struct decision *decision,
                                      const struct authority *target, struct slice path)
{
    const bool is_mirror = place_of(&target->name) == PLACE_GATEWAY;

    if (is_mirror)
        take_mirror_name(&path);
    return registry_match(decision->registry, is_mirror ? NULL : target, path);
}

struct lookup {
    struct judge judge;
    /* The sandbox's own, where nothing else bears on the verdict; otherwise NULL. */
    const struct candidates *plain;
    struct authority target;
    struct decision decision;
    bool beyond_web;
};

/* An origin that may be dialled needs its real address, so that outranks the cache, and
 * what is yet to be approved. */
static unsigned merit(const struct decision *decision)
{
    if (decision->verdict == VERDICT_ALLOW)
        return decision->asks || (decision->registry && !decision->rule) ? 4 : 5;
    if (decision->verdict == VERDICT_WOULD_DENY)
        return 3;
    return decision->forbidden ? 2 : decision->rule || decision->reason != REASON_NOT_ALLOWED;
}

static void try_port(struct lookup *lookup, unsigned port)
{
    struct decision decision;

    if (port > UINT16_MAX || (lookup->beyond_web && merit(&lookup->decision) == 5))
        return;
    lookup->target.port = (uint16_t)port;
    if (lookup->plain) {
        struct match match = match_winner(lookup->plain, port, false, NULL);
        decision = decision_from_match(lookup->judge.layers[LAYER_OWN], &match);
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
        for (size_t i = registry_is_at(each, &lookup->target) ? each->root_count : 0; i-- > 0;) {
            try_port(lookup, each->roots[i].clear_port);
            try_port(lookup, each->roots[i].authority.port);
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
