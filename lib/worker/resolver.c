#include "lib/worker/resolver.h"

#include "lib/base/clock.h"
#include "lib/base/text.h"

enum {
    NAMES_CACHED = 4096,
    NAMES_MAX = 2 * NAMES_CACHED, /* including those with a query in progress */
    ANSWER_WAIT_MS = 6000,        /* longer than dnsd takes to give up */
    OTHER_FAMILY_WAIT_MS = 50,    /* RFC 8305's resolution delay */
    PARTIAL_TTL_MS = 5000,
};

struct known_name {
    struct table_entry entry;
    struct resolver *resolver;
    struct hostname name;
    struct resolution resolution;
    uint64_t expires_ms;
    /* These two are used while a query to dnsd is in progress. */
    struct resolver_query *query;
    struct list waits;
};

struct resolver_query {
    struct timer timer;
    struct identity identity;
    bool answered[2];
    struct resolve_message answers[2]; /* IPv4, IPv6 */
};

static void merge_answers(struct known_name *known, const struct resolver_query *query)
{
    struct resolution *resolution = &known->resolution;
    uint32_t ttl_ms = UINT32_MAX;

    *resolution = (struct resolution){.reason = REASON_NO_SUCH_HOST};
    for (size_t i = 0; i < RESOLVED_ADDRESSES_MAX; i++)
        for (size_t family = 2; family-- > 0;)
            if (i < query->answers[family].count)
                resolution->addresses[resolution->count++] = query->answers[family].addresses[i];
    for (size_t family = 0; family < 2; family++) {
        const struct resolve_message *answer = &query->answers[family];
        bool failed = !query->answered[family] || answer->reason != REASON_NONE;
        if (failed)
            resolution->reason =
                answer->reason == REASON_LOG_FULL ? REASON_LOG_FULL : REASON_DNS_FAILED;
        /* "No such record" for one family does not shorten the TTL of the other's addresses. */
        if (failed || answer->count > 0 || resolution->count == 0)
            ttl_ms = MIN(ttl_ms, failed ? PARTIAL_TTL_MS : answer->ttl_ms);
    }
    if (resolution->count > 0)
        resolution->reason = REASON_NONE;
    else if (resolution->reason != REASON_NO_SUCH_HOST)
        ttl_ms = 0;
    known->expires_ms = clock_now_ms() + ttl_ms;
}

static void finish_query(void *owner)
{
    struct known_name *known = owner;
    struct list waits = {0};

    merge_answers(known, known->query);
    timer_stop(&known->query->timer);
    free(known->query);
    known->query = NULL;

    /*
     * Copy the result and the list first: a handler may query again, and change or evict `known`.
     */
    const struct resolution resolution = known->resolution;
    for (struct list *link; (link = list_pop(&known->waits));)
        list_append(&waits, link);
    for (struct list *link; (link = list_pop(&waits));) {
        struct resolver_wait *wait = CONTAINER_OF(link, struct resolver_wait, link);
        wait->handler(wait->owner, &resolution);
    }
}

static void send_queries(const struct known_name *known)
{
    struct resolve_message request = {.identity = known->query->identity};

    TEXT_COPY(request.name, hostname_slice(&known->name));
    for (request.ipv6 = 0; request.ipv6 < 2; request.ipv6++)
        if (!known->query->answered[request.ipv6])
            channel_send(known->resolver->dnsd, MESSAGE_RESOLVE, &request);
}

static void take_answer(struct resolver *resolver, const struct resolve_message *answer)
{
    struct table_entry *entry = table_find(&resolver->names, slice_of(answer->name));
    struct known_name *known = entry ? CONTAINER_OF(entry, struct known_name, entry) : NULL;
    size_t family = answer->ipv6 != 0;

    if (!known || !known->query)
        return;
    known->query->answers[family] = *answer;
    known->query->answered[family] = true;
    if (known->query->answered[!family])
        finish_query(known);
    else if (answer->count > 0)
        timer_start(&known->query->timer, OTHER_FAMILY_WAIT_MS);
}

void resolver_handle_message(struct resolver *resolver, struct message *message)
{
    if (message->type == MESSAGE_RESOLVED)
        take_answer(resolver, &message->body.resolve);
    if (message->type != MESSAGE_OPENED)
        return;
    LIST_EACH(link, &resolver->names.by_use) {
        const struct known_name *known = CONTAINER_OF(link, struct known_name, entry.by_use);
        if (known->query)
            send_queries(known);
    }
}

/* Evicts the least recently used name that has no query in progress. */
static void evict_one(struct resolver *resolver)
{
    LIST_EACH(link, &resolver->names.by_use) {
        struct known_name *known = CONTAINER_OF(link, struct known_name, entry.by_use);
        if (known->query)
            continue;
        table_remove(&resolver->names, &known->entry);
        free(known);
        return;
    }
}

static struct known_name *find_or_add(struct resolver *resolver, const struct hostname *name)
{
    struct table_entry *entry = table_find(&resolver->names, hostname_slice(name));

    if (entry) {
        table_touch(&resolver->names, entry);
        return CONTAINER_OF(entry, struct known_name, entry);
    }
    if (resolver->names.count >= NAMES_CACHED)
        evict_one(resolver);

    struct known_name *known = resolver->names.count < NAMES_MAX ? calloc(1, sizeof(*known)) : NULL;
    if (!known)
        return NULL;
    known->resolver = resolver;
    known->name = *name;
    if (table_add(&resolver->names, &known->entry, hostname_slice(&known->name)) == 0)
        return known;
    free(known);
    return NULL;
}

const struct resolution *resolver_resolve(struct resolver *resolver, const struct hostname *name,
                                          const struct identity *identity,
                                          struct resolver_wait *wait)
{
    static const struct resolution busy = {.reason = REASON_BUSY};
    struct known_name *known = find_or_add(resolver, name);

    if (!known)
        return &busy;
    if (!known->query && clock_now_ms() < known->expires_ms)
        return &known->resolution;
    if (!known->query) {
        known->query = calloc(1, sizeof(*known->query));
        if (!known->query)
            return &busy;
        known->query->identity = *identity;
        timer_init(&known->query->timer, resolver->worker->loop, finish_query, known);
        timer_start(&known->query->timer, ANSWER_WAIT_MS);
        send_queries(known);
    }
    list_append(&known->waits, &wait->link);
    return NULL;
}

void resolver_expire_answers(struct resolver *resolver)
{
    LIST_EACH(link, &resolver->names.by_use)
        CONTAINER_OF(link, struct known_name, entry.by_use)->expires_ms = 0;
}

void resolver_init(struct resolver *resolver, struct worker *worker)
{
    *resolver = (struct resolver){
        .worker = worker,
        .dnsd = worker_channel(worker, ROLE_DNSD, worker->index),
    };
}
