/* A lookup is decided by trying connections, so the two cannot disagree. */
#include "lib/policy/eval/decide_internal.h"

struct lookup {
    struct judge judge;
    /* The sandbox's own, where nothing else bears on the verdict; otherwise NULL. */
    const struct candidates *plain;
    struct authority target;
    struct decision decision;
    bool beyond_web;
};

/* Of the decisions for all ports, the lookup gets the one that is highest here. */
enum merit {
    MERIT_UNMENTIONED,
    MERIT_DENIED,
    MERIT_FORBIDDEN,
    MERIT_OBSERVED,
    MERIT_INDIRECT, /* by the cache, or once it is approved */
    MERIT_DIALLED,  /* which needs the real address */
};

static enum merit merit(const struct decision *decision)
{
    if (decision->verdict == VERDICT_ALLOW)
        return decision->asks || (decision->registry && !decision->rule) ? MERIT_INDIRECT
                                                                         : MERIT_DIALLED;
    if (decision->verdict == VERDICT_WOULD_DENY)
        return MERIT_OBSERVED;
    if (decision->forbidden)
        return MERIT_FORBIDDEN;
    return decision->rule || decision->reason != REASON_NOT_ALLOWED ? MERIT_DENIED
                                                                    : MERIT_UNMENTIONED;
}

static void try_port(struct lookup *lookup, unsigned port)
{
    struct decision decision;

    if (port > UINT16_MAX || (lookup->beyond_web && merit(&lookup->decision) == MERIT_DIALLED))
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
        decide_place(name) == PLACE_OUTSIDE)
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
    if (judge_governs_packages(judge))
        try_registries(&lookup);
    lookup.judge.udp = true;
    for (uint32_t i = 0; i < own->udp.count; i++)
        try_port(&lookup, own->udp.ports[i]);
    *beyond_web = lookup.beyond_web;
    lookup.target.port = 0;
    return decision_note_unlisted(judge, &lookup.target, lookup.decision);
}
