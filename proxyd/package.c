#include "proxyd/package.h"

#include <inttypes.h>
#include <time.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/http/range.h"
#include "proxyd/contact.h"
#include "proxyd/refusal.h"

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
    bool expects_more; /* from pkgcache */
    bool sending, done;
    uint64_t position, end, released;
};

static struct channel *pkgcache(struct proxy *proxy)
{
    return worker_channel(&proxy->worker, ROLE_PKGCACHE, 0);
}

static void complete_record(struct download *download, unsigned status)
{
    const struct http_outcome outcome = {status, REASON_NONE, 0,
                                         download->end - MIN(download->position, download->end)};

    if (download->ticket != NO_TICKET)
        recorder_complete(flow_recorder(download->flow), download->ticket, &outcome);
    download->ticket = NO_TICKET;
}

static void fail(struct download *download, enum reason reason, const char *detail)
{
    download->expects_more = false;
    if (download->done)
        return;
    download->done = true;
    complete_record(download, reason_describe(reason)->http_status);
    if (download->exchange->responded)
        exchange_abort(download->exchange);
    else
        refusal_send(download->exchange, reason, &download->target, detail);
}

static void send_released(struct download *download)
{
    uint64_t until = MIN(download->released, download->end);

    if (download->sending || download->done)
        return;
    if (until > download->position) {
        exchange_send_file(download->exchange, download->file, download->position,
                           until - download->position);
        download->position = until;
        download->sending = true;
    }
    download->done = download->position == download->end;
    if (download->done)
        exchange_finish(download->exchange, NULL);
}

/* Returns the status, and leaves the part to send in `position` and `end`. */
static unsigned choose_part(struct download *download, const struct package_answer_message *answer,
                            struct slice date)
{
    const struct http_fields *fields = &download->exchange->request.fields;
    struct slice condition = http_field_find(fields, "If-Range");
    struct http_range range = {0, answer->size};
    bool partial = !download->expects_more && (!condition.data || slice_equal(condition, date));
    int status = partial ? http_range_parse(http_field_find(fields, "Range"), answer->size, &range)
                         : -EINVAL;

    download->position = range.start;
    download->end = status == -ERANGE ? 0 : range.end;
    return status == 0 ? 206 : status == -ERANGE ? 416 : 200;
}

static void send_head(struct download *download, const struct package_answer_message *answer)
{
    const time_t modified = (time_t)MIN(answer->modified, (uint64_t)UINT32_MAX);
    struct http_head response = {.has_length = true};
    char date[40], range[80];
    struct tm parts;

    strftime(date, sizeof(date), "%a, %d %b %Y %H:%M:%S GMT", gmtime_r(&modified, &parts));
    response.status = choose_part(download, answer, slice_of(date));
    response.length = download->end - download->position;
    response.phrase = slice_of(http_usual_phrase(response.status));
    if (response.status == 206)
        TEXT_FORMAT(range, "bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64, download->position,
                    download->end - 1, answer->size);
    else
        TEXT_FORMAT(range, "bytes */%" PRIu64, answer->size);
    if (response.status != 200)
        http_field_add(&response.fields, "Content-Range", slice_of(range));
    http_field_add(&response.fields, "Content-Type", slice_of(answer->content_type));
    http_field_add(&response.fields, "Last-Modified", slice_of(date));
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
        fail(download, REASON_DOWNLOAD_LIMIT, NULL);
        download->expects_more = expected_more;
        return false;
    }
    flow->guest.metering.meter = meter;
    flow->guest.metering.faces_guest = true;
    return true;
}

static void take_answer(struct download *download, struct message *message)
{
    const struct package_answer_message *answer = &message->body.answer;

    if (download->file < 0)
        download->file = fd_take(&message->descriptors[0]);
    if (answer->reason != REASON_NONE || download->file < 0) {
        fail(download, answer->reason != REASON_NONE ? answer->reason : REASON_BUSY,
             answer->detail);
        return;
    }
    download->expects_more = answer->released < answer->size;
    download->released = answer->released;
    if (!download->exchange->responded && !fits_limit(download, answer->size))
        return;
    if (!download->exchange->responded)
        send_head(download, answer);
    send_released(download);
}

void package_handle(struct proxy *proxy, struct message *message)
{
    if (message->type == MESSAGE_PACKAGE_ANSWER) {
        struct table_entry *entry =
            table_find(&proxy->package_requests, SLICE_OF_OBJECT(message->body.answer.serial));
        if (entry && CONTAINER_OF(entry, struct download, entry)->expects_more)
            take_answer(CONTAINER_OF(entry, struct download, entry), message);
    } else if (message->type == MESSAGE_CLOSED) {
        LIST_EACH(link, &proxy->package_requests.by_use)
            if (CONTAINER_OF(link, struct download, entry.by_use)->expects_more)
                fail(CONTAINER_OF(link, struct download, entry.by_use), REASON_BUSY,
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
    download->flow->guest.metering.meter = NULL;
    table_remove(&proxy->package_requests, &download->entry);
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

void package_serve(struct flow *flow, struct exchange *exchange, const struct authority *target,
                   const struct decision *decision, const char *path)
{
    struct proxy *proxy = flow_proxy(flow);
    struct download *download = calloc(1, sizeof(*download));
    struct record record;

    if (download)
        download->ask = (struct package_ask_message){++proxy->package_serial, flow->id,
                                                     flow->sandbox->member.handle, "", ""};
    if (!download || table_add(&proxy->package_requests, &download->entry,
                               SLICE_OF_OBJECT(download->ask.serial)) < 0) {
        free(download);
        refusal_send(exchange, REASON_BUSY, target, NULL);
        return;
    }
    download->flow = flow;
    download->exchange = exchange;
    download->target = *target;
    download->file = -1;
    download->expects_more = true;
    TEXT_COPY(download->ask.authority, slice_of(authority_format(target, 0).text));
    TEXT_COPY(download->ask.path, slice_of(path));
    exchange_serve(exchange, &responder, download);

    contact_describe_request(flow, target, decision, &exchange->request, &record);
    record_add_text(&record, FIELD_REGISTRY, decision->registry->name);
    download->ticket = recorder_park(flow_recorder(flow), &record);
    if (download->ticket < 0) {
        download->ticket = NO_TICKET;
        fail(download, REASON_LOG_FULL, NULL);
    } else if (channel_send(pkgcache(proxy), MESSAGE_PACKAGE_ASK, &download->ask) < 0) {
        fail(download, REASON_BUSY, "the cache is restarting");
    }
}
