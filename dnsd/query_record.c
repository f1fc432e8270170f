#include "dnsd/query_record.h"

static void add_question(struct query_subject query, struct record *record)
{
    const struct dns_query *message = query.message;

    if (link_is_standalone(query.guest->entry.attachment.kind))
        record_add_text(record, FIELD_CLIENT, ipv4_format(query.client).text);
    if (message->name.length > 0) {
        record_add_slice(record, FIELD_HOST, hostname_slice(&message->name));
    } else if (message->question_size > 0) {
        char storage[4 * DNS_QUESTION_MAX];
        struct buffer shown = BUFFER_IN(storage);
        dns_query_format_name(message, &shown);
        record_add_slice(record, FIELD_HOST, buffer_slice(&shown));
    }
    if (message->question_size > 0)
        record_add_text(record, FIELD_QUERY, dns_type_format(message->type).text);
}

static void describe(struct query_subject query, const struct decision *decision, const char *cache,
                     struct record *record)
{
    const struct sandbox_entry *entry = &query.guest->entry;

    record_begin(record, RECORD_DNS, &entry->identity);
    record_add_decision(record, &entry->policy_context, decision);
    add_question(query, record);
    record_add_text(record, FIELD_CACHE, cache);
}

int query_record_miss(struct query_subject query, const struct decision *decision)
{
    struct record record;

    describe(query, decision, "miss", &record);
    return recorder_write(&query.guest->dnsd->worker.recorder, &record);
}

void query_record_answer(struct query_subject query, const struct decision *decision,
                         const char *cache)
{
    struct record record;

    describe(query, decision, cache, &record);
    recorder_coalesce(&query.guest->dnsd->worker.recorder, &record);
}

void query_record_denial(struct query_subject query, const struct decision *decision)
{
    query_record_answer(query, decision, NULL);
    if (query.message->name.length > 0)
        counters_add_denial(&query.guest->entry.counters, true, decision,
                            &(struct authority){.name = query.message->name});
}

void query_record_event(struct query_subject query, const char *event)
{
    struct record record;

    record_begin(&record, RECORD_DNS, &query.guest->entry.identity);
    record_add_text(&record, FIELD_EVENT, event);
    add_question(query, &record);
    recorder_coalesce(&query.guest->dnsd->worker.recorder, &record);
}
