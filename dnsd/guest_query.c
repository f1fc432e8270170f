#include "dnsd/guest_query.h"

#include "lib/base/cursor.h"

enum {
    /* Short, so that a guest soon asks again and notices a change of policy. */
    GUEST_TTL_MAX = 60,
    ADDRESSES_MAX = 8,
    ADDRESS_RECORD_SIZE = 2 + sizeof(uint32_t),
};

struct guest *question_identify(struct dnsd *dnsd, const struct sockaddr_in *peer)
{
    const struct address address = address_from_ipv4(ntohl(peer->sin_addr.s_addr));
    struct member *member = roster_find_source(&dnsd->roster, &address);
    struct record record;

    if (member)
        return CONTAINER_OF(member, struct guest, member);
    record_begin(&record, RECORD_DNS, NULL);
    record_add_verdict(&record, VERDICT_DENY, REASON_UNKNOWN_CLIENT);
    record_end_fold(&record); /* a source address is easily forged, so all count as one */
    record_add_text(&record, FIELD_CLIENT, address_format(&address).text);
    recorder_fold(&dnsd->worker.recorder, &record);
    return NULL;
}

/* Its connections do not come to the gateway by themselves, so it can use only real addresses. */
static bool is_outsider(const struct question *question)
{
    return link_is_advisory(question->guest->member.entrance.kind);
}

static void write_reply(const struct question *question, const struct dns_reply *reply,
                        struct buffer *out)
{
    dns_reply_write(&question->query, reply,
                    question->over_tcp ? QUESTION_REPLY_MAX : question->query.udp_size, out);
}

static void write_code(const struct question *question, enum dns_code code, struct buffer *out)
{
    write_reply(question, &(struct dns_reply){.code = code}, out);
}

static void describe(const struct question *question, const struct decision *decision,
                     struct record *record)
{
    const struct member *member = &question->guest->member;
    const struct dns_query *query = &question->query;

    record_begin(record, RECORD_DNS, &member->identity);
    record_add_decision(record, &member->judge, decision);
    if (is_outsider(question))
        record_add_text(record, FIELD_CLIENT, ipv4_format(question->client).text);
    if (query->name.length > 0) {
        record_add_slice(record, FIELD_HOST, name_slice(&query->name));
    } else if (query->question_size > 0) {
        char storage[4 * DNS_QUESTION_MAX];
        struct buffer shown = BUFFER_IN(storage);
        dns_query_show_name(query, &shown);
        record_add_slice(record, FIELD_HOST, buffer_slice(&shown));
    }
    if (query->question_size > 0)
        record_add_text(record, FIELD_QUERY, dns_type_format(query->type).text);
}

/* For what sends nothing upstream. */
static void record_folded(const struct question *question, const struct decision *decision,
                          const char *cache)
{
    struct record record;

    describe(question, decision, &record);
    record_add_text(&record, FIELD_CACHE, cache);
    recorder_fold(&question->guest->dnsd->worker.recorder, &record);
}

static void add_address(struct buffer *records, uint32_t ipv4)
{
    buffer_add_integer(records, sizeof(ipv4), 2);
    buffer_add_integer(records, ipv4, sizeof(ipv4));
}

static void write_stand_in(const struct question *question, uint32_t ttl, struct buffer *out)
{
    char storage[ADDRESS_RECORD_SIZE];
    struct buffer records = BUFFER_IN(storage);
    uint32_t address;

    if (is_outsider(question)) {
        write_code(question, DNS_NOERROR, out);
        return;
    }
    if (ledger_bind_stand_in(&question->guest->ledger, &question->query.name, &address) < 0) {
        write_code(question, DNS_SERVFAIL, out);
        return;
    }
    add_address(&records, address);
    write_reply(question, &(struct dns_reply){.ttl = ttl, .records = buffer_slice(&records)}, out);
}

static bool may_have(const struct question *question, uint32_t ipv4, bool exclusive)
{
    struct guest *guest = question->guest;
    const struct judge *judge = &guest->member.judge;
    const struct guest_range *guests = &guest->dnsd->worker.settings->config.guests;
    const struct address address = address_from_ipv4(ipv4);
    enum address_class class = guard_classify(judge->guard, &address);

    if (is_outsider(question))
        return class == ADDRESS_PUBLIC ||
               (class == ADDRESS_PRIVATE &&
                (decide_lookup(judge, &question->query.name, &exclusive).allows_private &
                 1U << LAYER_OWN));
    return class == ADDRESS_PUBLIC && !ipv4_is_stand_in(ipv4) &&
           ipv4 - guests->first >= guests->size &&
           ledger_bind(&guest->ledger, ipv4, &question->query.name, exclusive) == 0;
}

/* The public addresses that this sandbox may have for the name, or else a stand-in. */
static void write_addresses(const struct question *question, struct slice found, bool exclusive,
                            uint32_t ttl, struct buffer *out)
{
    char storage[ADDRESSES_MAX * ADDRESS_RECORD_SIZE];
    struct buffer records = BUFFER_IN(storage);

    for (struct cursor cursor = cursor_over(found);
         cursor_more(&cursor) && buffer_size(&records) < sizeof(storage);) {
        struct cursor record = cursor_nested(&cursor, 2);
        uint32_t ipv4 = cursor_u32(&record);
        if (!cursor_done(&record) || !may_have(question, ipv4, exclusive))
            continue;
        add_address(&records, ipv4);
    }
    if (buffer_size(&records) == 0)
        write_stand_in(question, ttl, out);
    else
        write_reply(question, &(struct dns_reply){.ttl = ttl, .records = buffer_slice(&records)},
                    out);
}

/* Returns false if it takes another answer, of `needed_type`, to reply. */
static bool use_answer(struct question *question, const struct answer *answer, uint32_t ttl,
                       bool exclusive, struct buffer *out)
{
    bool found = answer->size > 0;

    ttl = MIN(ttl, GUEST_TTL_MAX);
    if (question->needed_type == DNS_TYPE_A && answer->code == DNS_NOERROR && !found) {
        question->needed_type = DNS_TYPE_AAAA;
        return false;
    }
    if (question->needed_type == DNS_TYPE_A && found)
        write_addresses(question, answer_records(answer), exclusive, ttl, out);
    else if (question->needed_type == DNS_TYPE_AAAA && found)
        write_stand_in(question, ttl, out);
    else if (question->needed_type == DNS_TYPE_AAAA && answer->code == DNS_NXDOMAIN)
        write_code(question, DNS_NOERROR, out); /* the A answer has said that the name exists */
    else
        write_reply(question, &(struct dns_reply){answer->code, NULL, ttl, answer_records(answer)},
                    out);
    return true;
}

static bool goes_upstream(uint16_t type)
{
    return type == DNS_TYPE_A || type == DNS_TYPE_SRV || type == DNS_TYPE_TXT ||
           type == DNS_TYPE_MX;
}

static struct decision judge(const struct question *question, bool *exclusive)
{
    if (question->query.name.length == 0)
        return decision_deny(REASON_BAD_NAME);
    return decide_lookup(&question->guest->member.judge, &question->query.name, exclusive);
}

/*
 * apt asks for _http._tcp.HOST before every host. Where no rule allows that name, it is judged as a
 * question about HOST and answered here, so that each apt-get does not look like a denial.
 */
static bool take_as_hosts_own(struct dns_query *query, const struct decision *decision)
{
    struct slice host = name_slice(&query->name);
    struct name name;

    if (query->type != DNS_TYPE_SRV || decision->reason != REASON_NOT_ALLOWED ||
        !(slice_strip_prefix(&host, "_http._tcp.") || slice_strip_prefix(&host, "_https._tcp.")) ||
        name_parse(host, &name) < 0)
        return false;
    query->name = name;
    return true;
}

/* The gateway's own names, a registry, a name that awaits approval, and one that only the upstream
 * proxy will resolve. */
static bool needs_no_upstream(const struct question *question, const struct decision *decision)
{
    const struct dns_query *query = &question->query;

    return decision->registry || decision->asks || decision->place != PLACE_OUTSIDE ||
           !goes_upstream(query->type) ||
           (query->type == DNS_TYPE_A && !is_outsider(question) &&
            config_uses_proxy(&question->guest->dnsd->worker.settings->config,
                              &(struct authority){.name = query->name}));
}

static void refuse(const struct question *question, const struct decision *decision,
                   struct buffer *out)
{
    /* The rate soon lifts, and clients remember NXDOMAIN. */
    enum dns_code code = decision->reason == REASON_NAME_RATE ? DNS_SERVFAIL : DNS_NXDOMAIN;

    record_folded(question, decision, NULL);
    if (question->query.name.length > 0)
        tally_note_denial(&question->guest->member.tally, true, decision,
                          &(struct authority){.name = question->query.name});
    write_reply(
        question,
        &(struct dns_reply){.code = code, .blocked = reason_describe(decision->reason)->code}, out);
}

static bool is_within_limits(struct question *question, const struct decision *decision,
                             bool asks_upstream, struct buffer *out)
{
    struct member *member = &question->guest->member;
    enum reason beyond = question->recorded
                             ? REASON_NONE
                             : tally_admit_name(&member->tally, &member->judge, decision,
                                                &question->query.name, asks_upstream);

    if (beyond != REASON_NONE)
        refuse(question, &(struct decision){.reason = beyond}, out);
    return beyond == REASON_NONE;
}

/* Judges afresh each time, for the policy may have changed while `fetched` was on its way. */
static enum question_state try_to_answer(struct question *question, const struct answer *fetched,
                                         struct buffer *out)
{
    const struct dns_query *query = &question->query;
    bool exclusive = false;
    struct decision decision = judge(question, &exclusive);
    bool stays_here = take_as_hosts_own(&question->query, &decision);

    if (stays_here)
        decision = judge(question, &exclusive);
    if (!decision_allows(&decision)) {
        refuse(question, &decision, out);
        return QUESTION_ANSWERED;
    }
    if (stays_here || needs_no_upstream(question, &decision)) {
        record_folded(question, &decision, NULL);
        if (query->type == DNS_TYPE_A)
            write_stand_in(question, GUEST_TTL_MAX, out);
        else
            write_code(question, DNS_NOERROR, out);
        return QUESTION_ANSWERED;
    }

    bool answered = fetched && use_answer(question, fetched, fetched->ttl, exclusive, out);
    for (bool counted = false; !answered; counted = true) {
        uint32_t remaining_ms;
        const struct answer *cached = cache_find(&question->guest->dnsd->cache, &query->name,
                                                 question->needed_type, &remaining_ms);
        if ((!counted || !cached) && !is_within_limits(question, &decision, !cached, out))
            return QUESTION_ANSWERED;
        if (!cached)
            return QUESTION_NEEDS_UPSTREAM;
        answered = use_answer(question, cached, remaining_ms / 1000, exclusive, out);
    }
    if (!question->recorded)
        record_folded(question, &decision, "hit");
    return QUESTION_ANSWERED;
}

enum question_state question_read(struct question *question, struct slice message,
                                  struct buffer *out)
{
    int code = dns_query_parse(message, &question->query);

    question->needed_type = question->query.type;
    question->recorded = false;
    question->wait = (struct cache_wait){0};
    if (code == DNS_NOERROR)
        return try_to_answer(question, NULL, out);

    const struct decision decision = decision_deny(REASON_BAD_REQUEST);
    if (code < 0)
        question->query.question_size = question->query.name.length = 0;
    record_folded(question, &decision, NULL);
    if (code < 0)
        return QUESTION_IGNORED;
    write_code(question, (enum dns_code)code, out);
    return QUESTION_ANSWERED;
}

static void fail(struct question *question, enum reason reason, struct buffer *out)
{
    const struct decision decision = decision_deny(reason);

    record_folded(question, &decision, NULL);
    write_code(question, DNS_SERVFAIL, out);
}

void question_turn_away(struct question *question, struct buffer *out)
{
    fail(question, REASON_BUSY, out);
}

static void on_fetched(struct cache_wait *wait, const struct answer *answer)
{
    struct question *question = CONTAINER_OF(wait, struct question, wait);
    char storage[QUESTION_REPLY_MAX];
    struct buffer reply = BUFFER_IN(storage);

    if (try_to_answer(question, answer, &reply) == QUESTION_ANSWERED)
        question->deliver(question, buffer_slice(&reply));
    else
        question_pursue(question);
}

static enum reason record_and_fetch(struct question *question)
{
    struct dnsd *dnsd = question->guest->dnsd;

    if (!question->recorded) {
        bool exclusive;
        struct decision decision = judge(question, &exclusive);
        struct record record;
        describe(question, &decision, &record);
        record_add_text(&record, FIELD_CACHE, "miss");
        if (recorder_write(&dnsd->worker.recorder, &record) < 0)
            return REASON_LOG_FULL;
        question->recorded = true;
    }
    question->wait.handler = on_fetched;
    if (cache_fetch(&dnsd->cache, &question->query.name, question->needed_type, &question->wait) <
        0)
        return REASON_BUSY;
    return REASON_NONE;
}

void question_pursue(struct question *question)
{
    enum reason failure = record_and_fetch(question);
    char storage[DNS_UDP_SIZE_MAX];
    struct buffer reply = BUFFER_IN(storage);

    if (failure == REASON_NONE)
        return;
    fail(question, failure, &reply);
    question->deliver(question, buffer_slice(&reply));
}
