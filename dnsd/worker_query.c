#include "dnsd/worker_query.h"

#include "dnsd/search_domains.h"
#include "lib/base/cursor.h"

enum {
    WORKER_TTL_MAX_MS = 5000 /* so that workers soon follow when dnsd's cache is cleared */
};

struct worker_query {
    struct dns_cache_waiter waiter;
    struct channel *requester;
    struct resolve_message message;
};

static void send_answer(struct channel *requester, struct resolve_message *message,
                        const struct dns_answer *answer, uint32_t ttl_ms)
{
    struct cursor records = cursor_over(answer_records(answer));

    message->reason = answer->code == DNS_SERVFAIL ? REASON_DNS_FAILED : REASON_NONE;
    /* Workers cache by name alone, but the search list differs between sandboxes. */
    message->ttl_ms = answer->is_by_search || answer->code == DNS_NXDOMAIN
                          ? 0
                          : MIN(ttl_ms, (uint32_t)WORKER_TTL_MAX_MS);
    while (cursor_more(&records) && message->count < ARRAY_SIZE(message->addresses)) {
        struct cursor record = cursor_nested(&records, 2);
        if (message->ipv6 && record.rest.size == sizeof(struct address))
            memcpy(&message->addresses[message->count++], record.rest.data, sizeof(struct address));
        else if (!message->ipv6 && record.rest.size == sizeof(uint32_t))
            message->addresses[message->count++] = address_from_ipv4(cursor_u32(&record));
    }
    channel_send(requester, MESSAGE_RESOLVED, message);
}

static void on_fetched(struct dns_cache_waiter *waiter, const struct dns_answer *answer)
{
    struct worker_query *pending = CONTAINER_OF(waiter, struct worker_query, waiter);

    send_answer(pending->requester, &pending->message, answer, 1000 * answer->ttl);
    free(pending);
}

static int record_and_fetch(struct dnsd *dnsd, struct channel *requester,
                            const struct resolve_message *message, struct lookup_question question,
                            struct error *error)
{
    struct record record;

    record_begin(&record, RECORD_DNS, &message->identity);
    record_add_text(&record, FIELD_EVENT, "dial");
    record_add_verdict(&record, VERDICT_ALLOW, REASON_NONE);
    record_add_slice(&record, FIELD_HOST, hostname_slice(question.name));
    record_add_text(&record, FIELD_QUERY, dns_type_format(question.type).text);
    record_add_text(&record, FIELD_CACHE, "miss");
    if (recorder_write(&dnsd->worker.recorder, &record) < 0)
        return FAIL_REASON(error, -ENOSPC, REASON_LOG_FULL, "the audit log is full");

    struct worker_query *pending = malloc(sizeof(*pending));
    if (!pending)
        return FAIL_REASON(error, -ENOMEM, REASON_BUSY, "out of memory");
    *pending = (struct worker_query){
        .waiter.handler = on_fetched, .requester = requester, .message = *message};
    if (cache_fetch(&dnsd->cache, question, &pending->waiter) == 0)
        return 0;
    free(pending);
    return FAIL_REASON(error, -ENOBUFS, REASON_BUSY, "too many queries are in progress");
}

/* A name that no sandbox's rule allows is the operator's: a registry's, or the upstream proxy's. */
static uint32_t find_search_domains(const struct dnsd *dnsd, const struct identity *identity,
                                    const struct hostname *name)
{
    const struct sandbox_table *table = &dnsd->sandbox_table;
    enum address_use use;

    if (dnsd->worker.settings->config.dns.search.count == 0 ||
        config_is_cluster_name(&dnsd->worker.settings->config, name))
        return 0;
    for (size_t slot = 0; slot < ARRAY_SIZE(table->slots); slot++) {
        const struct sandbox_entry *entry = table->slots[slot];
        if (!entry || strcmp(entry->identity.id, identity->id) != 0)
            continue;

        const struct decision decision = decide_lookup(&entry->policy_context, name, &use);
        if (decision_allows(&decision) && !decision.registry)
            return search_domains_for(CONTAINER_OF(entry, const struct dns_guest, entry), name,
                                      &decision);
    }
    return SEARCH_DOMAINS_ALL;
}

void worker_query_resolve(struct dnsd *dnsd, struct channel *requester,
                          const struct resolve_message *query)
{
    struct resolve_message message = *query;
    uint16_t type = query->ipv6 ? DNS_TYPE_AAAA : DNS_TYPE_A;
    struct hostname name;
    uint32_t ttl_ms;
    struct error error;

    message.count = 0;
    if (hostname_parse(slice_of(query->name), &name) < 0)
        return;

    const struct lookup_question question = {&name, type,
                                             find_search_domains(dnsd, &query->identity, &name)};
    const struct dns_answer *cached = cache_find(&dnsd->cache, question, &ttl_ms);
    if (cached) {
        send_answer(requester, &message, cached, ttl_ms);
        return;
    }
    if (record_and_fetch(dnsd, requester, &message, question, &error) < 0) {
        message.reason = error.reason;
        channel_send(requester, MESSAGE_RESOLVED, &message);
    }
}
