/* What the network rules of each layer, and the guard, say to a name or an address. */
#include "lib/policy/eval/decide_internal.h"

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

struct decision decision_observe(const struct judge *judge, struct decision decision)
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
            decision_observe(judge, decision_from(judge->layers[LAYER_OWN], own.denial));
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

enum place decide_place(const struct name *name)
{
    struct slice text = name_slice(name);

    if (!slice_strip_suffix(&text, NAME_OF_GATEWAY) ||
        (text.size > 0 && !slice_ends_with(text, ".")))
        return PLACE_OUTSIDE;
    return text.size == 0 ? PLACE_GATEWAY : PLACE_HOST;
}

struct decision decision_from_match(const struct policy *policy, const struct match *match)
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
        decide_place(&target->name) == PLACE_HOST)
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
    enum place place = decide_place(&target->name);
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
        decision = decision_observe(judge, decision);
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

struct decision decide_dial(const struct judge *judge, const struct authority *target)
{
    return ask_rules(judge, target, NULL);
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
