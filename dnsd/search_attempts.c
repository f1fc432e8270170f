#include "dnsd/search_attempts.h"

#include "dnsd/kubernetes/pod_search.h"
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

/* The names that the guest may be looking for, as hashes. */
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

/*
 * The name that a pod most likely meant, whatever its verdict, and the less likely ones if a rule
 * names them. "*" does not count, or it would hide the denial of a Service.
 */
static void add_pod_lookup(struct search_candidates *candidates, const struct dns_guest *guest,
                           const struct hostname *name)
{
    const struct eval_context *context = &guest->entry.policy_context;
    const struct pod_lookup lookup =
        pod_search_interpret(&context->pod, &guest->dnsd->worker.settings->config.dns.search, name);
    char services[sizeof("svc.") + HOSTNAME_LENGTH_MAX];
    struct hostname typed;
    enum address_use use;

    if (!hostname_equal(&lookup.meant, name))
        candidates->hashes[candidates->count++] = hash_name(&lookup.meant);
    if (lookup.is_certain || lookup.typed.size == name->length ||
        hostname_parse(lookup.typed, &typed) < 0)
        return;

    const struct decision as_typed = decide_lookup(context, &typed, &use);
    if (as_typed.verdict == VERDICT_ALLOW && !as_typed.by_star)
        candidates->hashes[candidates->count++] = hash_name(&typed);
    TEXT_FORMAT(services, "svc.%s", context->pod.cluster_domain);
    add_if_allowed(candidates, guest, lookup.typed, services);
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

/* A pod tries a name with five dots as it is before it tries the search list. */
static bool follows_held(struct search_state *state, const struct search_candidates *candidates)
{
    LIST_EACH(link, &state->held)
        if (has_candidate(candidates,
                          hash_name(&CONTAINER_OF(link, struct held_denial, link)->message.name)))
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
        decision_allows(&decision) ? decision_deny(REASON_NOT_ALLOWED) /* the policy has changed */
                                   : decision;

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

/* Drops the held denials that were attempts on the way to this name. */
static void release_attempts(struct search_state *state, uint32_t hash)
{
    LIST_EACH(link, &state->held) {
        struct held_denial *held = CONTAINER_OF(link, struct held_denial, link);
        if (has_candidate(&held->candidates, hash))
            free_held(held);
    }
}

static bool is_denial_by_policy(enum reason reason)
{
    return reason == REASON_NOT_ALLOWED || reason == REASON_DENIED_BY_RULE ||
           reason == REASON_DENIED_BY_CEILING || reason == REASON_QUARANTINED;
}

bool search_attempts_try_hold(struct query_subject query, enum reason reason)
{
    const struct pod_location *pod = &query.guest->entry.policy_context.pod;
    const struct hostname *name = &query.message->name;
    const bool is_known_search = pod->pod_namespace && is_denial_by_policy(reason);
    struct search_state *state = &query.guest->search;
    struct search_candidates candidates = {0};

    if (is_known_search)
        add_pod_lookup(&candidates, query.guest, name);
    if (reason == REASON_NOT_ALLOWED && !cluster_has_name(pod, name)) {
        add_prefixes(&candidates, query.guest, name);
        add_other_domains(&candidates, query.guest, name);
    }

    const bool is_attempt =
        candidates.count > 0 &&
        (follows_candidate(state, &candidates) ||
         (is_known_search && follows_held(state, &candidates)) || hold(query, &candidates));
    if (is_attempt)
        query_record_event(query, "search");
    if (is_known_search && is_attempt)
        release_attempts(state, hash_name(name));
    else if (is_known_search)
        search_attempts_note_lookup(query.guest, name);
    return is_attempt;
}

void search_attempts_note_lookup(struct dns_guest *guest, const struct hostname *name)
{
    struct search_state *state = &guest->search;
    const uint32_t hash = hash_name(name);

    if (state->recent[state->newest].name_hash != hash)
        state->newest = (state->newest + 1) % RECENT_LOOKUPS;
    state->recent[state->newest] = (struct recent_lookup){hash, (uint32_t)clock_now_ms()};
    release_attempts(state, hash);
}

void search_attempts_flush(struct dns_guest *guest)
{
    LIST_EACH(link, &guest->search.held)
        record_held(CONTAINER_OF(link, struct held_denial, link));
}
