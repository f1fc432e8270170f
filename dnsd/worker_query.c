#include "dnsd/worker_query.h"

#include "lib/base/cursor.h"

struct request {
    struct cache_wait wait;
    struct channel *asker;
    struct resolve_message message;
};

static void send_answer(struct channel *asker, struct resolve_message *message,
                        const struct answer *answer, uint32_t ttl_ms)
{
    struct cursor records = cursor_over(answer_records(answer));

    message->reason = answer->code == DNS_SERVFAIL ? REASON_DNS_FAILED : REASON_NONE;
    message->ttl_ms = ttl_ms;
    while (cursor_more(&records) && message->count < ARRAY_SIZE(message->addresses)) {
        struct cursor record = cursor_nested(&records, 2);
        if (message->ipv6 && record.rest.size == sizeof(struct address))
            memcpy(&message->addresses[message->count++], record.rest.data, sizeof(struct address));
        else if (!message->ipv6 && record.rest.size == sizeof(uint32_t))
            message->addresses[message->count++] = address_from_ipv4(cursor_u32(&record));
    }
    channel_send(asker, MESSAGE_RESOLVED, message);
}

static void on_fetched(struct cache_wait *wait, const struct answer *answer)
{
    struct request *request = CONTAINER_OF(wait, struct request, wait);

    send_answer(request->asker, &request->message, answer, 1000 * answer->ttl);
    free(request);
}

static enum reason record_and_fetch(struct dnsd *dnsd, struct channel *asker,
                                    const struct resolve_message *message, const struct name *name,
                                    uint16_t type)
{
    struct record record;

    record_begin(&record, RECORD_DNS, &message->identity);
    record_add_text(&record, FIELD_EVENT, "dial");
    record_add_verdict(&record, VERDICT_ALLOW, REASON_NONE);
    record_add_slice(&record, FIELD_HOST, name_slice(name));
    record_add_text(&record, FIELD_QUERY, dns_type_format(type).text);
    record_add_text(&record, FIELD_CACHE, "miss");
    if (recorder_write(&dnsd->worker.recorder, &record) < 0)
        return REASON_LOG_FULL;

    struct request *request = malloc(sizeof(*request));
    if (!request)
        return REASON_BUSY;
    *request = (struct request){.wait.handler = on_fetched, .asker = asker, .message = *message};
    if (cache_fetch(&dnsd->cache, name, type, &request->wait) == 0)
        return REASON_NONE;
    free(request);
    return REASON_BUSY;
}

void service_resolve(struct dnsd *dnsd, struct channel *asker,
                     const struct resolve_message *question)
{
    struct resolve_message message = *question;
    uint16_t type = question->ipv6 ? DNS_TYPE_AAAA : DNS_TYPE_A;
    struct name name;
    uint32_t ttl_ms;

    message.count = 0;
    if (name_parse(slice_of(question->name), &name) < 0)
        return;

    const struct answer *cached = cache_find(&dnsd->cache, &name, type, &ttl_ms);
    if (cached) {
        send_answer(asker, &message, cached, ttl_ms);
        return;
    }
    message.reason = record_and_fetch(dnsd, asker, &message, &name, type);
    if (message.reason != REASON_NONE)
        channel_send(asker, MESSAGE_RESOLVED, &message);
}
