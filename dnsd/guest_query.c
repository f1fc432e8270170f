#include "dnsd/guest_query.h"

#include "dnsd/local_names.h"
#include "dnsd/query_record.h"
#include "dnsd/search_attempts.h"
#include "dnsd/search_domains.h"
#include "lib/base/cursor.h"

enum {
    /* Short, so that a guest soon asks again and notices a change of policy. */
    GUEST_TTL_MAX = 60,
    OPTIONAL_ANSWER_WAIT_MS = 500,
    ADDRESSES_MAX = 8,
    ADDRESS_RECORD_SIZE = 2 + sizeof(uint32_t),
};

struct dns_guest *guest_query_identify_client(struct dnsd *dnsd, const struct sockaddr_in *peer)
{
    const struct address address = address_from_ipv4(ntohl(peer->sin_addr.s_addr));
    struct sandbox_entry *entry = sandbox_table_find_source(&dnsd->sandbox_table, &address);
    struct record record;

    if (entry)
        return CONTAINER_OF(entry, struct dns_guest, entry);
    record_begin(&record, RECORD_DNS, NULL);
    record_add_verdict(&record, VERDICT_DENY, REASON_UNKNOWN_CLIENT);
    record_end_coalesce_key(&record); /* source addresses are easily forged, so coalesce them all */
    record_add_text(&record, FIELD_CLIENT, address_format(&address).text);
    recorder_coalesce(&dnsd->worker.recorder, &record);
    return NULL;
}

/*
 * A client of listen.dns. Its connections are not captured, so a stand-in address is useless to it.
 */
static bool is_standalone_client(const struct guest_query *query)
{
    return link_is_standalone(query->guest->entry.attachment.kind);
}

static void write_reply(const struct guest_query *query, const struct dns_reply *reply,
                        struct buffer *out)
{
    dns_reply_write(&query->message, reply,
                    query->over_tcp ? GUEST_QUERY_REPLY_MAX : query->message.udp_size, out);
}

static void write_code(const struct guest_query *query, enum dns_code code, struct buffer *out)
{
    write_reply(query, &(struct dns_reply){.code = code}, out);
}

static struct query_subject subject_of(const struct guest_query *query)
{
    return (struct query_subject){query->guest, query->client, &query->message};
}

static struct lookup_question question_of(const struct guest_query *query)
{
    return (struct lookup_question){&query->message.name, query->needed_type,
                                    query->search_domains};
}

static const struct config *config_of(const struct guest_query *query)
{
    return &query->guest->dnsd->worker.settings->config;
}

static void add_address(struct buffer *records, uint32_t ipv4)
{
    buffer_add_integer(records, sizeof(ipv4), 2);
    buffer_add_integer(records, ipv4, sizeof(ipv4));
}

static void write_stand_in(const struct guest_query *query, uint32_t ttl, struct buffer *out)
{
    char storage[ADDRESS_RECORD_SIZE];
    struct buffer records = BUFFER_IN(storage);
    uint32_t address;

    if (is_standalone_client(query)) {
        write_code(query, DNS_NOERROR, out);
        return;
    }
    if (address_map_bind_stand_in(&query->guest->address_map, config_of(query)->stand_ins,
                                  &query->message.name, &address) < 0) {
        write_code(query, DNS_SERVFAIL, out);
        return;
    }
    add_address(&records, address);
    write_reply(query, &(struct dns_reply){.ttl = ttl, .records = buffer_slice(&records)}, out);
}

/* Whether the guest may be given this address. If so, the sandbox's address map now has it. */
static bool claim_real_address(const struct guest_query *query, uint32_t ipv4, enum address_use use)
{
    struct dns_guest *guest = query->guest;
    const struct eval_context *context = &guest->entry.policy_context;
    const struct address address = address_from_ipv4(ipv4);
    enum address_class class = address_filter_classify(context->address_filter, &address);

    if (is_standalone_client(query))
        return class == ADDRESS_PUBLIC ||
               (class == ADDRESS_PRIVATE &&
                (decide_lookup(context, &query->message.name, &use).allows_private &
                 1U << LAYER_OWN));
    return class == ADDRESS_PUBLIC && !ipv4_range_contains(config_of(query)->stand_ins, ipv4) &&
           !ipv4_range_contains(config_of(query)->guests, ipv4) &&
           address_map_bind(&guest->address_map, ipv4, &query->message.name, use) == 0;
}

/*
 * Replies with the real addresses that this sandbox may use, or with a stand-in if there is none.
 */
static void write_addresses(const struct guest_query *query, struct slice found,
                            enum address_use use, uint32_t ttl, struct buffer *out)
{
    char storage[ADDRESSES_MAX * ADDRESS_RECORD_SIZE];
    struct buffer records = BUFFER_IN(storage);

    for (struct cursor cursor = cursor_over(found);
         cursor_more(&cursor) && buffer_size(&records) < sizeof(storage);) {
        struct cursor record = cursor_nested(&cursor, 2);
        uint32_t ipv4 = cursor_u32(&record);
        if (!cursor_done(&record) || !claim_real_address(query, ipv4, use))
            continue;
        add_address(&records, ipv4);
    }
    if (buffer_size(&records) == 0)
        write_stand_in(query, ttl, out);
    else
        write_reply(query, &(struct dns_reply){.ttl = ttl, .records = buffer_slice(&records)}, out);
}

/* Writes the reply. Returns false if that first needs another upstream answer, of `needed_type`. */
static bool use_answer(struct guest_query *query, const struct dns_answer *answer, uint32_t ttl,
                       enum address_use use, struct buffer *out)
{
    bool found = answer->size > 0;

    if (query->answer_is_optional && !found) {
        write_stand_in(query, GUEST_TTL_MAX, out);
        return true;
    }
    ttl = MIN(ttl, GUEST_TTL_MAX);
    if (query->needed_type == DNS_TYPE_A && answer->code == DNS_NOERROR && !found) {
        query->needed_type = DNS_TYPE_AAAA;
        return false;
    }
    if (query->needed_type == DNS_TYPE_A && found)
        write_addresses(query, answer_records(answer), use, ttl, out);
    else if (query->needed_type == DNS_TYPE_AAAA && found)
        write_stand_in(query, ttl, out);
    else if (query->needed_type == DNS_TYPE_AAAA && answer->code == DNS_NXDOMAIN)
        write_code(query, DNS_NOERROR, out); /* the A answer showed that the name exists */
    else
        write_reply(query, &(struct dns_reply){answer->code, NULL, ttl, answer_records(answer)},
                    out);
    return true;
}

static bool is_forwarded_type(uint16_t type)
{
    return type == DNS_TYPE_A || type == DNS_TYPE_SRV || type == DNS_TYPE_TXT ||
           type == DNS_TYPE_MX;
}

static struct decision evaluate_policy(const struct guest_query *query, enum address_use *use)
{
    if (query->message.name.length == 0)
        return decision_deny(REASON_BAD_NAME);
    return decide_lookup(&query->guest->entry.policy_context, &query->message.name, use);
}

/*
 * apt asks for the SRV record _http._tcp.HOST before each host. If no rule allows that name, dnsd
 * evaluates HOST in its place and answers locally, so that apt-get does not cause a denial each
 * time. Returns whether the name was replaced.
 */
static bool strip_apt_srv_prefix(struct dns_query *message, const struct decision *decision)
{
    struct slice host = hostname_slice(&message->name);
    struct hostname name;

    if (message->type != DNS_TYPE_SRV || decision->reason != REASON_NOT_ALLOWED ||
        !(slice_strip_prefix(&host, "_http._tcp.") || slice_strip_prefix(&host, "_https._tcp.")) ||
        hostname_parse(host, &name) < 0)
        return false;
    message->name = name;
    return true;
}

/*
 * Whether the connection will not depend on this lookup: the upstream proxy resolves the name, or a
 * person is asked first. The real address is still the better answer, because some clients refuse a
 * stand-in as a private address.
 */
static bool is_answer_optional(const struct guest_query *query, const struct decision *decision)
{
    return query->message.type == DNS_TYPE_A && !is_standalone_client(query) &&
           (decision->asks ||
            config_uses_proxy(config_of(query), &(struct authority){.name = query->message.name}));
}

/*
 * A name that needs approval may leave only if the sandbox's own policy spells it out. Otherwise it
 * could carry data, or pass by a ceiling.
 */
static bool may_go_upstream(const struct guest_query *query, const struct decision *decision)
{
    if (decision->registry || decision->destination != DESTINATION_EXTERNAL ||
        !is_forwarded_type(query->message.type))
        return false;
    return !decision->asks || (decision->asks == 1U << LAYER_OWN && !decision->by_wildcard &&
                               query->answer_is_optional);
}

static void refuse(const struct guest_query *query, const struct decision *decision,
                   struct buffer *out)
{
    /* Clients cache NXDOMAIN, which would outlast a rate limit. */
    enum dns_code code = decision->reason == REASON_NAME_RATE ? DNS_SERVFAIL : DNS_NXDOMAIN;

    if (!search_attempts_try_hold(subject_of(query), decision->reason))
        query_record_denial(subject_of(query), decision);
    write_reply(
        query,
        &(struct dns_reply){.code = code, .blocked = reason_describe(decision->reason)->code}, out);
}

/*
 * Counts the query against the sandbox's limits. If one is exceeded, writes a refusal and returns
 * false.
 */
static bool charge_name_limits(struct guest_query *query, const struct decision *decision,
                               bool asks_upstream, struct buffer *out)
{
    struct sandbox_entry *entry = &query->guest->entry;
    enum reason exceeded = query->recorded
                               ? REASON_NONE
                               : counters_admit_name(&entry->counters, &entry->policy_context,
                                                     decision, &query->message.name, asks_upstream);

    if (exceeded != REASON_NONE)
        refuse(query, &(struct decision){.reason = exceeded}, out);
    return exceeded == REASON_NONE;
}

/* Returns false unless the query is one of local_names.h. */
static bool answer_locally(const struct guest_query *query, const struct decision *decision,
                           struct buffer *out)
{
    char bytes[DNS_QUESTION_MAX];
    struct buffer storage = BUFFER_IN(bytes);
    struct dns_reply reply;

    if (!local_names_answer(query->guest, &query->message, decision, &reply, &storage))
        return false;
    query_record_event(subject_of(query), "local");
    write_reply(query, &reply, out);
    return true;
}

/*
 * Evaluates the policy on each call, because it may have changed while dnsd waited for `fetched`.
 */
static enum guest_query_result try_to_answer(struct guest_query *query,
                                             const struct dns_answer *fetched, struct buffer *out)
{
    const struct dns_query *message = &query->message;
    enum address_use use = ADDRESS_USE_EXCLUSIVE;
    struct decision decision = evaluate_policy(query, &use);
    bool is_apt_srv = strip_apt_srv_prefix(&query->message, &decision);

    if (is_apt_srv)
        decision = evaluate_policy(query, &use);
    if (answer_locally(query, &decision, out))
        return GUEST_QUERY_ANSWERED;
    if (!decision_allows(&decision)) {
        refuse(query, &decision, out);
        return GUEST_QUERY_ANSWERED;
    }
    search_attempts_note_lookup(query->guest, &message->name);
    query->answer_is_optional = is_answer_optional(query, &decision);
    if (is_apt_srv || !may_go_upstream(query, &decision)) {
        query_record_answer(subject_of(query), &decision, NULL);
        if (message->type == DNS_TYPE_A)
            write_stand_in(query, GUEST_TTL_MAX, out);
        else
            write_code(query, DNS_NOERROR, out);
        return GUEST_QUERY_ANSWERED;
    }

    query->search_domains = search_domains_for(query->guest, &message->name, &decision);

    bool answered = fetched && use_answer(query, fetched, fetched->ttl, use, out);
    for (bool counted = false; !answered; counted = true) {
        uint32_t remaining_ms;
        const struct dns_answer *cached =
            cache_find(&query->guest->dnsd->cache, question_of(query), &remaining_ms);
        if ((!counted || !cached) && !charge_name_limits(query, &decision, !cached, out))
            return GUEST_QUERY_ANSWERED;
        if (!cached)
            return GUEST_QUERY_NEEDS_UPSTREAM;
        answered = use_answer(query, cached, remaining_ms / 1000, use, out);
    }
    if (!query->recorded)
        query_record_answer(subject_of(query), &decision, "hit");
    return GUEST_QUERY_ANSWERED;
}

enum guest_query_result guest_query_answer(struct guest_query *query, struct slice bytes,
                                           struct buffer *out)
{
    int code = dns_query_parse(bytes, &query->message);

    query->needed_type = query->message.type;
    query->recorded = false;
    query->waiter = (struct dns_cache_waiter){0};
    query->optional_timer = (struct timer){0};
    if (code == DNS_NOERROR)
        return try_to_answer(query, NULL, out);

    const struct decision decision = decision_deny(REASON_BAD_REQUEST);
    if (code < 0)
        query->message.question_size = query->message.name.length = 0;
    query_record_answer(subject_of(query), &decision, NULL);
    if (code < 0)
        return GUEST_QUERY_IGNORED;
    write_code(query, (enum dns_code)code, out);
    return GUEST_QUERY_ANSWERED;
}

static void write_failure(struct guest_query *query, enum reason reason, struct buffer *out)
{
    const struct decision decision = decision_deny(reason);

    query_record_answer(subject_of(query), &decision, NULL);
    write_code(query, DNS_SERVFAIL, out);
}

void guest_query_reject_busy(struct guest_query *query, struct buffer *out)
{
    write_failure(query, REASON_BUSY, out);
}

void guest_query_cancel(struct guest_query *query)
{
    cache_cancel(&query->waiter);
    timer_stop(&query->optional_timer);
}

static void on_fetched(struct dns_cache_waiter *waiter, const struct dns_answer *answer)
{
    struct guest_query *query = CONTAINER_OF(waiter, struct guest_query, waiter);
    char storage[GUEST_QUERY_REPLY_MAX];
    struct buffer reply = BUFFER_IN(storage);

    guest_query_cancel(query);
    if (try_to_answer(query, answer, &reply) == GUEST_QUERY_ANSWERED)
        query->send_reply(query, buffer_slice(&reply));
    else
        guest_query_send_upstream(query);
}

static void on_optional_timeout(void *owner)
{
    struct guest_query *query = owner;
    on_fetched(&query->waiter, &(struct dns_answer){.code = DNS_SERVFAIL});
}

static void send_failure(struct guest_query *query, enum reason reason)
{
    char storage[DNS_UDP_SIZE_MAX];
    struct buffer reply = BUFFER_IN(storage);

    write_failure(query, reason, &reply);
    query->send_reply(query, buffer_slice(&reply));
}

void guest_query_send_upstream(struct guest_query *query)
{
    struct dnsd *dnsd = query->guest->dnsd;

    /* No name leaves the gateway before its record is safe. */
    if (!query->recorded) {
        enum address_use use;
        struct decision decision = evaluate_policy(query, &use);
        if (query_record_miss(subject_of(query), &decision) < 0) {
            send_failure(query, REASON_LOG_FULL);
            return;
        }
        query->recorded = true;
    }
    query->waiter.handler = on_fetched;
    if (cache_fetch(&dnsd->cache, question_of(query), &query->waiter) < 0) {
        send_failure(query, REASON_BUSY);
    } else if (query->answer_is_optional) {
        timer_init(&query->optional_timer, dnsd->worker.loop, on_optional_timeout, query);
        timer_start(&query->optional_timer, OPTIONAL_ANSWER_WAIT_MS);
    }
}
