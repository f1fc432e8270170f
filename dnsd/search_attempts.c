#include "dnsd/search_attempts.h"

#include "lib/base/clock.h"
#include "lib/base/hash.h"
#include "lib/base/text.h"
#include "lib/policy/public_suffix.h"

/* A pod searches NAMESPACE.svc.cluster.local, then svc.cluster.local, then cluster.local. */
#define CLUSTER_SERVICES "svc.cluster.local"

enum {
    GRACE_MS = 1000,
    HELD_MAX = 128,  /* for one sandbox; further refusals are denials at once */
    LABELS_MAX = 12, /* of the name that the guest is looking for */
    CANDIDATES_MAX = 4,
};

/* The allowed names that the guest may be looking for, as hashes. */
struct search_candidates {
    size_t count;
    uint32_t hashes[CANDIDATES_MAX];
};

struct held_denial {
    struct list link;
    struct timer timer;
    struct dns_guest *guest;
    uint32_t client;
    struct dns_query message;
    struct search_candidates candidates;
};

/* A collision only makes a refusal count as an attempt, which a guest can bring about anyway. */
static uint32_t hash_name(const struct hostname *name)
{
    return (uint32_t)hash_stable(hostname_slice(name), 0);
}

static void add_if_allowed(struct search_candidates *candidates, const struct dns_guest *guest,
                           struct slice labels, const char *domain)
{
    char text[2 * HOSTNAME_LENGTH_MAX + 2];
    struct hostname name;
    enum address_use use;

    TEXT_FORMAT(text, "%.*s.%s", SLICE_ARGS(labels), domain);
    if (candidates->count < CANDIDATES_MAX && hostname_parse(slice_of(text), &name) == 0 &&
        decide_lookup(&guest->entry.policy_context, &name, &use).verdict == VERDICT_ALLOW)
        candidates->hashes[candidates->count++] = hash_name(&name);
}

/* The name less a search domain. That is never top-level: example.com.au is not example.com. */
static void add_prefixes(struct search_candidates *candidates, const struct dns_guest *guest,
                         const struct hostname *name)
{
    struct slice domain = hostname_slice(name);

    for (int labels = 0; labels < LABELS_MAX && slice_cut(domain, '.', NULL, &domain); labels++) {
        const size_t before = candidates->count;
        add_if_allowed(candidates, guest,
                       slice_head(hostname_slice(name), name->length - domain.size - 1), "");
        if (candidates->count > before && name_is_top_level(domain.data))
            candidates->count = before;
    }
}

/* The same short name under a later domain of a pod's list, or of the host's own. */
static void add_other_domains(struct search_candidates *candidates, const struct dns_guest *guest,
                              const struct hostname *name)
{
    const struct dns_search *search = &guest->dnsd->worker.settings->config.dns.search;
    struct slice labels = hostname_slice(name);

    if (slice_strip_suffix(&labels, "." CLUSTER_SERVICES) &&
        slice_cut_last(labels, '.', &labels, NULL))
        add_if_allowed(candidates, guest, labels, CLUSTER_SERVICES);
    for (uint32_t tried = 0; tried < search->count; tried++) {
        labels = hostname_slice(name);
        if (!slice_strip_suffix(&labels, search->domains[tried].text) ||
            !slice_strip_suffix(&labels, "."))
            continue;
        for (uint32_t later = tried + 1; later < search->count; later++)
            add_if_allowed(candidates, guest, labels, search->domains[later].text);
        return;
    }
}

static bool has_candidate(const struct search_candidates *candidates, uint32_t hash)
{
    for (size_t i = 0; i < candidates->count; i++)
        if (candidates->hashes[i] == hash)
            return true;
    return false;
}

static bool follows_candidate(const struct search_state *state,
                              const struct search_candidates *candidates)
{
    const uint32_t now_ms = (uint32_t)clock_now_ms();

    for (size_t i = 0; i < RECENT_LOOKUPS; i++)
        if (now_ms - state->recent[i].time_ms <= GRACE_MS &&
            has_candidate(candidates, state->recent[i].name_hash))
            return true;
    return false;
}

static void free_held(struct held_denial *held)
{
    timer_stop(&held->timer);
    list_remove(&held->link);
    held->guest->search.held_count--;
    free(held);
}

static void record_held(void *owner)
{
    struct held_denial *held = owner;
    enum address_use use;
    const struct decision decision =
        decide_lookup(&held->guest->entry.policy_context, &held->message.name, &use);
    const struct decision denial =
        decision.reason == REASON_NOT_ALLOWED && !decision_allows(&decision)
            ? decision
            : decision_deny(REASON_NOT_ALLOWED); /* the policy has changed since */

    query_record_denial((struct query_subject){held->guest, held->client, &held->message}, &denial);
    free_held(held);
}

/* Returns whether the name's denial is now held. */
static bool hold(struct query_subject query, const struct search_candidates *candidates)
{
    struct search_state *state = &query.guest->search;

    LIST_EACH(link, &state->held)
        if (hostname_equal(&CONTAINER_OF(link, struct held_denial, link)->message.name,
                           &query.message->name))
            return true;

    struct held_denial *held = state->held_count < HELD_MAX ? malloc(sizeof(*held)) : NULL;
    if (!held)
        return false;
    *held = (struct held_denial){.guest = query.guest,
                                 .client = query.client,
                                 .message = *query.message,
                                 .candidates = *candidates};
    list_append(&state->held, &held->link);
    state->held_count++;
    timer_init(&held->timer, query.guest->dnsd->worker.loop, record_held, held);
    timer_start(&held->timer, GRACE_MS);
    return true;
}

bool search_attempts_try_hold(struct query_subject query)
{
    struct search_candidates candidates = {0};

    add_prefixes(&candidates, query.guest, &query.message->name);
    add_other_domains(&candidates, query.guest, &query.message->name);
    if (candidates.count == 0 ||
        (!follows_candidate(&query.guest->search, &candidates) && !hold(query, &candidates)))
        return false;
    query_record_event(query, "search");
    return true;
}

void search_attempts_note_lookup(struct dns_guest *guest, const struct hostname *name)
{
    struct search_state *state = &guest->search;
    const uint32_t hash = hash_name(name);

    if (state->recent[state->newest].name_hash != hash)
        state->newest = (state->newest + 1) % RECENT_LOOKUPS;
    state->recent[state->newest] = (struct recent_lookup){hash, (uint32_t)clock_now_ms()};
    LIST_EACH(link, &state->held) {
        struct held_denial *held = CONTAINER_OF(link, struct held_denial, link);
        if (has_candidate(&held->candidates, hash))
            free_held(held);
    }
}

void search_attempts_flush(struct dns_guest *guest)
{
    LIST_EACH(link, &guest->search.held)
        record_held(CONTAINER_OF(link, struct held_denial, link));
}
