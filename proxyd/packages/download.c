#include "proxyd/packages/download.h"

#include <inttypes.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/http/range.h"
#include "lib/policy/package_decide.h"
#include "lib/worker/delivery.h"
#include "proxyd/core/records.h"
#include "proxyd/packages/read_ahead.h"
#include "proxyd/core/refusal.h"

#define PIECE_SIZE (64 * KIB)
#define READ_AHEAD_SIZE (4 * MIB)

enum {
    NO_TICKET = -1
};

struct download {
    struct table_entry entry;
    struct flow *flow;
    struct exchange *exchange;
    struct authority target;
    struct package_ask_message ask;
    int ticket, file;
    struct precedent *precedent; /* if it follows one, which then owns the file */
    bool expects_more;           /* from pkgcache */
    bool sending, done;
    bool is_unsized; /* it is sent in chunks, since nobody knew its size at the start */
    char registry[REGISTRY_WORD_MAX];
    uint64_t position, end, released;
    uint64_t in_memory; /* up to here the file has been found in, or read into, the page cache */
    struct read_ahead *read_ahead;
};

static struct channel *pkgcache(struct proxy *proxy)
{
    return worker_channel(&proxy->worker, ROLE_PKGCACHE, 0);
}

static void complete_record(struct download *download, unsigned status)
{
    const struct http_outcome outcome = {
        status, REASON_NONE, 0,
        download->is_unsized ? 0 : download->end - MIN(download->position, download->end)};

    if (download->ticket != NO_TICKET)
        recorder_complete(flow_recorder(download->flow), download->ticket, &outcome);
    download->ticket = NO_TICKET;
}

static void fail(struct download *download, enum reason reason, const char *purl,
                 const char *detail)
{
    download->expects_more = false;
    if (download->done)
        return;
    download->done = true;
    complete_record(download, reason_describe(reason)->http_status);
    if (download->exchange->responded)
        exchange_abort(download->exchange);
    else
        refusal_send_for_package(
            download->exchange, reason, &download->target,
            registries_find(flow_judge(download->flow)->registries, slice_of(download->registry)),
            purl, detail);
}

/* Not inlined, or every answer would pay to probe that much stack. */
NOT_INLINED static void send_pieces(struct download *download, uint64_t until)
{
    char piece[PIECE_SIZE];

    while (!download->sending && !download->done && download->position < until) {
        const ssize_t got =
            pread(download->file, piece, MIN(sizeof(piece), until - download->position),
                  (off_t)download->position);
        if (got <= 0) {
            fail(download, REASON_CACHE_FAILED, NULL, NULL);
            return;
        }
        download->position += (size_t)got;
        download->sending = !exchange_send(download->exchange, (struct slice){piece, (size_t)got});
    }
}

static void send_released(struct download *download);

static void on_read_ahead(void *owner)
{
    struct download *download = owner;

    download->read_ahead = NULL;
    send_released(download);
}

/* Moves `in_memory` on towards `until`. If it leaves a `read_ahead`, that has to be waited for. */
static void read_next_part(struct download *download, uint64_t until)
{
    const uint64_t size = MIN(until - download->position, READ_AHEAD_SIZE);

    download->in_memory = download->position + size;
    if (!read_ahead_is_cached(download->file, download->position, size))
        download->read_ahead =
            read_ahead_start(&flow_proxy(download->flow)->disk_reader, download->file,
                             download->position, size, on_read_ahead, download);
}

static void send_released(struct download *download)
{
    uint64_t until = MIN(download->released, download->end);

    if (download->sending || download->done || download->read_ahead)
        return;
    /* One that is unsized is still being written, and so is in the page cache. */
    if (!download->is_unsized && until > download->position) {
        if (download->in_memory <= download->position)
            read_next_part(download, until);
        if (download->read_ahead)
            return;
        until = MIN(until, download->in_memory);
    }
    if (download->is_unsized) {
        send_pieces(download, until);
    } else if (until > download->position) {
        exchange_send_file(download->exchange, download->file, download->position,
                           until - download->position);
        download->position = until;
        download->sending = true;
    }
    if (download->done || download->position < download->end)
        return;
    download->done = true;
    exchange_finish(download->exchange, NULL);
}

/* Returns the status, and leaves the part to send in `position` and `end`. */
static unsigned choose_part(struct download *download, const struct package_answer_message *answer)
{
    const struct http_fields *fields = &download->exchange->request.fields;
    const struct slice condition = http_field_find(fields, "If-Range");
    struct http_range range = {0, download->is_unsized ? UINT64_MAX : answer->size};
    const bool is_partial =
        answer->is_whole && (!condition.data || slice_is(condition, answer->last_modified) ||
                             slice_is(condition, answer->etag));
    const int status =
        is_partial ? http_range_parse(http_field_find(fields, "Range"), answer->size, &range)
                   : -EINVAL;

    if (answer->is_index && answer->is_whole &&
        slice_contains(http_field_find(fields, "If-None-Match"), answer->etag))
        return 304;
    download->position = range.start;
    download->end = status == -ERANGE ? 0 : range.end;
    return status == 0 ? 206 : status == -ERANGE ? 416 : 200;
}

static void send_head(struct download *download, const struct package_answer_message *answer)
{
    struct http_head response = {.status = 0};
    char range[80];

    download->is_unsized = !answer->is_whole && answer->size == 0;
    response.status = choose_part(download, answer);
    response.has_length = !download->is_unsized && response.status != 304;
    response.length = download->end - download->position;
    response.phrase = slice_of(http_usual_phrase(response.status));
    if (response.status == 206)
        TEXT_FORMAT(range, "bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64, download->position,
                    download->end - 1, answer->size);
    if (response.status == 416)
        TEXT_FORMAT(range, "bytes */%" PRIu64, answer->size);
    if (response.status == 206 || response.status == 416)
        http_field_add(&response.fields, "Content-Range", slice_of(range));
    http_field_add(&response.fields, "Content-Type", slice_of(answer->content_type));
    if (answer->last_modified[0])
        http_field_add(&response.fields, "Last-Modified", slice_of(answer->last_modified));
    if (answer->etag[0])
        http_field_add(&response.fields, "ETag", slice_of(answer->etag));
    if (answer->is_index) { /* which changes with the policy too */
        http_field_add(&response.fields, "Cache-Control", SLICE("no-cache"));
        http_field_add(&response.fields, "Vary", SLICE("Accept"));
    }
    http_field_add(&response.fields, "Accept-Ranges", SLICE("bytes"));
    complete_record(download, response.status);
    exchange_respond(download->exchange, &response);
}

/* What the cache serves is a download like any other. Its head takes some of the limit too. */
static bool fits_limit(struct download *download, uint64_t size)
{
    struct flow *flow = download->flow;
    struct meter *meter = &flow->sandbox->meter;

    if (size + KIB > meter->down.limit - MIN(*meter->down.total, meter->down.limit)) {
        bool expected_more = download->expects_more;
        contact_record_denial(flow, &download->target,
                              &(struct decision){.reason = REASON_DOWNLOAD_LIMIT}, NULL);
        fail(download, REASON_DOWNLOAD_LIMIT, NULL, NULL);
        download->expects_more = expected_more;
        return false;
    }
    flow->guest.metering.meter = meter;
    flow->guest.metering.faces_guest = true;
    return true;
}

static void send_answer(struct download *download, const struct package_answer_message *answer)
{
    download->expects_more = !answer->is_whole;
    if (download->is_unsized && answer->is_whole)
        download->end = answer->size;
    download->released = answer->released;
    if (!download->exchange->responded && !fits_limit(download, answer->size))
        return;
    if (!download->exchange->responded)
        send_head(download, answer);
    send_released(download);
}

static void take_answer(struct download *download, struct message *message)
{
    const struct package_answer_message *answer = &message->body.answer;

    if (download->file < 0)
        download->file = fd_take(&message->descriptors[0]);
    if (answer->reason != REASON_NONE || download->file < 0) {
        if (answer->reason != REASON_NONE && reason_describe(answer->reason)->http_status == 403)
            tally_note_denial(&download->flow->sandbox->member.tally, false,
                              &(struct decision){.reason = answer->reason}, &download->target);
        fail(download, answer->reason != REASON_NONE ? answer->reason : REASON_BUSY, answer->purl,
             answer->detail);
        return;
    }
    precedents_take(&flow_proxy(download->flow)->precedents, &download->ask, answer,
                    download->file);
    send_answer(download, answer);
}

/* False if pkgcache has to answer, as it does for a part of a file and for any refusal. */
static bool follow_precedent(struct download *download)
{
    struct flow *flow = download->flow;
    struct member *member = &flow->sandbox->member;
    struct precedents *precedents = &flow_proxy(flow)->precedents;
    CLEANUP(precedent_release)
    struct precedent *precedent =
        download->ask.is_head || download->ask.range[0]
            ? NULL
            : precedents_find(precedents, &member->judge, download->registry, &download->ask);

    if (!precedent || !tally_admit_package(&member->tally, precedent->answer.size,
                                           package_demands(member->judge.layers).total_size_max))
        return false;

    const struct package_answer_message *answer = &precedent->answer;
    const struct delivery delivery = {
        .flow = flow->id,
        .purl = answer->purl,
        .registry = download->registry,
        .is_metadata = answer->terms.is_metadata,
        .verdict = VERDICT_ALLOW,
        .digest = &answer->digest,
        .size = answer->size,
    };
    precedents_note_followed(precedents, precedent);
    download->file = precedent->file;
    download->precedent = precedent;
    precedent = NULL;
    if (delivery_record(flow_recorder(flow), member, &delivery) < 0)
        fail(download, REASON_LOG_FULL, answer->purl, NULL);
    else
        send_answer(download, answer);
    return true;
}

static void ask_pkgcache(struct download *download)
{
    struct proxy *proxy = flow_proxy(download->flow);

    precedents_report(&proxy->precedents);
    if (channel_post(pkgcache(proxy), MESSAGE_PACKAGE_ASK, &download->ask) < 0)
        fail(download, REASON_BUSY, NULL, "the cache is restarting");
}

void package_handle(struct proxy *proxy, struct message *message)
{
    if (message->type == MESSAGE_PACKAGE_ANSWER) {
        struct table_entry *entry =
            table_find(&proxy->package_requests, SLICE_OF_OBJECT(message->body.answer.serial));
        if (entry && CONTAINER_OF(entry, struct download, entry)->expects_more)
            take_answer(CONTAINER_OF(entry, struct download, entry), message);
    } else if (message->type == MESSAGE_PRECEDENTS_VOID) {
        precedents_clear(&proxy->precedents);
    } else if (message->type == MESSAGE_CLOSED) {
        precedents_clear(&proxy->precedents);
        LIST_EACH(link, &proxy->package_requests.by_use)
            if (CONTAINER_OF(link, struct download, entry.by_use)->expects_more)
                fail(CONTAINER_OF(link, struct download, entry.by_use), REASON_BUSY, NULL,
                     "the cache is restarting");
    }
}

static void on_drained(void *state)
{
    ((struct download *)state)->sending = false;
    send_released(state);
}

static void on_release(void *state)
{
    struct download *download = state;
    struct proxy *proxy = flow_proxy(download->flow);

    if (download->expects_more)
        channel_send(pkgcache(proxy), MESSAGE_PACKAGE_CANCEL, &download->ask.serial);
    complete_record(download, 0);
    read_ahead_cancel(download->read_ahead);
    if (--download->flow->download_count == 0) /* over HTTP/2, others may still be sending */
        download->flow->guest.metering.meter = NULL;
    else
        flows_return_room(download->flow->sandbox);
    table_remove(&proxy->package_requests, &download->entry);
    if (download->precedent)
        precedent_release(&download->precedent);
    else
        fd_close(&download->file);
    free(download);
}

static const struct responder responder = {.drained = on_drained, .release = on_release};

bool package_is_still_allowed(const struct exchange *exchange)
{
    const struct download *download = exchange->state;

    if (exchange->responder != &responder)
        return true;

    struct decision decision =
        decide_request(flow_judge(download->flow), &download->target, slice_of(download->ask.path));
    return decision_allows(&decision);
}

/* All that pkgcache learns of the request's fields. None of it goes upstream. */
static void read_wishes(const struct http_head *request, struct package_ask_message *ask)
{
    ask->is_head = slice_is(request->method, "HEAD");
    ask->wants_json = slice_contains(http_field_find(&request->fields, "Accept"), "+json");
    ask->hides_refusals =
        slice_starts_with(http_field_find(&request->fields, "User-Agent"), "yarn/");
    if (http_field_find(&request->fields, "If-Range").data ||
        !TEXT_COPY(ask->range, http_field_find(&request->fields, "Range")))
        ask->range[0] = '\0';
}

/* The flow has room for one file. Each further one that it asks for at once needs its own. */
static struct download *admit(struct flow *flow, enum reason *refusal)
{
    struct proxy *proxy = flow_proxy(flow);
    struct download *download = calloc(1, sizeof(*download));

    *refusal = REASON_BUSY;
    if (download)
        download->ask = (struct package_ask_message){++proxy->package_serial, flow->id,
                                                     .handle = flow->sandbox->member.handle};
    if (download && table_add(&proxy->package_requests, &download->entry,
                              SLICE_OF_OBJECT(download->ask.serial)) == 0) {
        *refusal = flow->download_count > 0 ? flows_take_room(flow->sandbox) : REASON_NONE;
        if (*refusal == REASON_NONE)
            return download;
        table_remove(&proxy->package_requests, &download->entry);
    }
    free(download);
    return NULL;
}

void package_serve(struct flow *flow, struct exchange *exchange, const struct authority *target,
                   const struct decision *decision, const char *path)
{
    enum reason refusal;
    struct download *download = admit(flow, &refusal);
    struct record record;

    if (!download) {
        contact_record_denial(flow, target, &(struct decision){.reason = refusal}, NULL);
        refusal_send(exchange, refusal, target, NULL);
        return;
    }
    download->flow = flow;
    download->exchange = exchange;
    download->target = *target;
    download->file = -1;
    download->expects_more = true;
    TEXT_COPY(download->ask.authority, slice_of(authority_format(target, 0).text));
    TEXT_COPY(download->ask.path, slice_of(path));
    TEXT_COPY(download->registry, slice_of(decision->registry->name));
    download->ask.is_secure = flow->inspected;
    read_wishes(&exchange->request, &download->ask);
    flow->download_count++;
    exchange_serve(exchange, &responder, download);

    contact_describe_request(flow, target, decision, &exchange->request, &record);
    record_add_text(&record, FIELD_REGISTRY, decision->registry->name);
    download->ticket = recorder_park(flow_recorder(flow), &record, flow->sandbox->request_count);
    if (download->ticket < 0) {
        download->ticket = NO_TICKET;
        contact_record_refused_request(flow, target, &(struct decision){.reason = REASON_LOG_FULL},
                                       &exchange->request);
        fail(download, REASON_LOG_FULL, NULL, NULL);
    } else if (!follow_precedent(download)) {
        ask_pkgcache(download);
    }
}
