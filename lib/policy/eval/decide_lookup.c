/* Decides a DNS lookup by evaluating connections to the name, so that the two cannot disagree. */
#include "lib/policy/eval/decide_internal.h"

struct lookup_evaluation {
    struct eval_context context;
    /* The sandbox's own candidate rules, if nothing else can affect the verdict. Otherwise NULL. */
    const struct match_candidates *fast_path;
    struct authority target;
    struct decision decision;
    bool beyond_web;     /* a port other than TCP 80 and 443 is allowed */
    bool passes_through; /* TLS on port 443 is allowed, and is not inspected */
};

/* Of the decisions for all ports, the lookup takes the one with the highest rank. */
enum lookup_rank {
    RANK_UNMENTIONED,
    RANK_DENIED,
    RANK_FORBIDDEN,
    RANK_OBSERVED,
    RANK_INDIRECT, /* allowed through the cache, or after approval */
    RANK_DIALLED,  /* allowed directly, so the real address is needed */
};

static enum lookup_rank rank_of(const struct decision *decision)
{
    if (decision->verdict == VERDICT_ALLOW)
        return decision->asks || (decision->registry && !decision->rule) ? RANK_INDIRECT
                                                                         : RANK_DIALLED;
    if (decision->verdict == VERDICT_WOULD_DENY)
        return RANK_OBSERVED;
    if (decision->forbidden)
        return RANK_FORBIDDEN;
    return decision->rule || decision->reason != REASON_NOT_ALLOWED ? RANK_DENIED
                                                                    : RANK_UNMENTIONED;
}

static void try_port(struct lookup_evaluation *lookup, unsigned port)
{
    struct decision decision;

    if (port > UINT16_MAX || (lookup->beyond_web && rank_of(&lookup->decision) == RANK_DIALLED))
        return;
    lookup->target.port = (uint16_t)port;
    if (lookup->fast_path) {
        struct rule_match match = match_best_rule(lookup->fast_path, port, false, NULL);
        decision = decision_from_match(lookup->context.layers[LAYER_OWN], &match);
        decision.inspects |= port == 443 && (match_secrets(lookup->fast_path, port) != 0 ||
                                             layer_inspects_by_default(&lookup->context, LAYER_OWN,
                                                                       lookup->fast_path, port));
    } else {
        decision = decide_connection(&lookup->context, &lookup->target);
    }
    if (rank_of(&decision) > rank_of(&lookup->decision))
        lookup->decision = decision;
    lookup->beyond_web |=
        decision_allows(&decision) && (lookup->context.udp || !port_is_web((uint16_t)port));
    lookup->passes_through |= port == 443 && decision_allows(&decision) && !decision.inspects;
}

/* A verdict can change only where a rule's port range begins or ends. */
static void try_port_boundaries(struct lookup_evaluation *lookup,
                                const struct match_candidates *candidates)
{
    for (size_t g = 0; g < candidates->count; g++) {
        for (size_t i = 0; i < candidates->groups[g].count; i++) {
            try_port(lookup, candidates->groups[g].rules[i].low_port);
            try_port(lookup, candidates->groups[g].rules[i].high_port + 1U);
        }
    }
}

static void try_registries(struct lookup_evaluation *lookup)
{
    const struct registries *registries = lookup->context.registries;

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

struct decision decide_lookup(const struct eval_context *context, const struct hostname *name,
                              enum address_use *use)
{
    static const uint16_t web_boundaries[] = {80, 443, 81, 444};
    const struct policy *own = context->layers[LAYER_OWN];
    struct lookup_evaluation lookup = {
        *context, NULL, {.name = *name}, decision_deny(REASON_NOT_ALLOWED), false, false};
    struct match_candidates candidates;

    match_name_for(&candidates, own, name, &context->pod);
    if (!context->layers[LAYER_SITE_CEILING] && !context->layers[LAYER_TENANT_CEILING] &&
        !own->governs_packages && !own->observes && !own->quarantined &&
        destination_classify(name) == DESTINATION_EXTERNAL &&
        !cluster_has_name(&context->pod, name))
        lookup.fast_path = &candidates;
    for (size_t i = 0; i < ARRAY_SIZE(web_boundaries); i++)
        try_port(&lookup, web_boundaries[i]);
    try_port_boundaries(&lookup, &candidates);
    lookup.fast_path = NULL;
    for (enum layer layer = LAYER_SITE_CEILING; layer < LAYER_COUNT; layer++) {
        if (!context->layers[layer])
            continue;
        match_name_for(&candidates, context->layers[layer], name, &context->pod);
        try_port_boundaries(&lookup, &candidates);
    }
    if (eval_governs_packages(context))
        try_registries(&lookup);
    lookup.context.udp = true;
    for (uint32_t i = 0; i < own->udp.count; i++)
        try_port(&lookup, own->udp.ports[i]);
    if (lookup.beyond_web)
        *use = ADDRESS_USE_EXCLUSIVE;
    else
        *use = lookup.passes_through ? ADDRESS_USE_PASSTHROUGH : ADDRESS_USE_INSPECTED;
    lookup.target.port = 0;
    return decision_add_registry_hint(context, &lookup.target, lookup.decision);
}
