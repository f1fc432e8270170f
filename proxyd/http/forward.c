#include "proxyd/http/forward.h"

#include "proxyd/core/approval.h"
#include "proxyd/core/records.h"
#include "proxyd/core/refusal.h"
#include "proxyd/core/route.h"
#include "proxyd/http/filters/secrets.h"
#include "proxyd/upstream/via_proxy.h"

/* Above this a response keeps its length, and an echoed secret is hidden by as many bytes. */
#define RESIZED_MAX MIB
/* What one piece of a body may grow to, as placeholders take the place of its secrets. */
#define SCRUBBED_MAX (16 * MIB)

enum {
    NO_TICKET = -1,
    SECRET_WAIT_MS = 400, /* for a value that is on its way from keyd */
    RELENT_MS = 200,      /* for the rest of what may be the first bytes of a secret */
};

struct forward {
    struct fetch fetch;
    struct origin_wait wait;
    struct approval_wait approval;
    uint8_t approved; /* a bit for each layer that has asked about this request */
    struct origins *pool;
    struct exchange *exchange;
    struct timer timer;
    int ticket; /* of the request's record, until it is over */
    struct http_outcome outcome;
    bool has_waited, has_retried, request_ended, is_framed, done;
    struct swap swap;
};

static struct forward *forward_of(struct fetch *fetch)
{
    return CONTAINER_OF(fetch, struct forward, fetch);
}

static struct flow *flow_of(const struct forward *forward)
{
    return forward->pool->flow;
}

static bool is_scrubbed(const struct forward *forward)
{
    return forward->swap.scrubber.count > 0;
}

static void set_timer(struct forward *forward, timer_handler *handler, uint64_t ms)
{
    timer_stop(&forward->timer);
    timer_init(&forward->timer, flow_proxy(flow_of(forward))->worker.loop, handler, forward);
    timer_start(&forward->timer, ms);
}

static void conclude(struct forward *forward, enum reason reason)
{
    if (forward->done)
        return;
    forward->done = true;
    forward->outcome.reason = reason;
    if (forward->ticket != NO_TICKET)
        recorder_complete(flow_recorder(flow_of(forward)), forward->ticket, &forward->outcome);
    timer_stop(&forward->timer);
    list_remove(&forward->wait.link);
    list_remove(&forward->approval.link);
    fetch_cancel(&forward->fetch);
    origins_note_room(forward->pool);
}

static void fail(struct forward *forward, enum reason reason, const char *detail)
{
    if (!forward->exchange->responded)
        forward->outcome.status = reason_describe(reason)->http_status;
    conclude(forward, reason);
    if (forward->exchange->responded)
        exchange_abort(forward->exchange);
    else
        refusal_send(forward->exchange, reason, &forward->wait.target, detail);
}

static struct decision judge(const struct forward *forward)
{
    return route_request(flow_of(forward), &forward->wait.target, &forward->exchange->request);
}

/* What asks about the host as a whole is for dial.c. This is what asks about some of its requests.
 */
static bool lacks_approval(const struct forward *forward, const struct decision *decision)
{
    return decision->asks &&
           (decision->asks & ~forward->approved &
            ~decide_dial(flow_judge(flow_of(forward)), &forward->wait.target).asks);
}

static int open_record(struct forward *forward, const struct decision *decision)
{
    char storage[POLICY_SECRETS_MAX * SECRET_NAME_MAX];
    struct buffer names = BUFFER_IN(storage);
    struct record record;

    if (forward->ticket != NO_TICKET)
        return 0;
    contact_describe_request(flow_of(forward), &forward->wait.target, decision,
                             &forward->exchange->request, &record);
    secrets_write_names(flow_judge(flow_of(forward))->layers[LAYER_OWN], forward->swap.used,
                        &names);
    record_add_slice(&record, FIELD_SECRET, buffer_slice(&names));

    int ticket = recorder_park(flow_recorder(flow_of(forward)), &record,
                               flow_of(forward)->sandbox->request_count);
    forward->ticket = MAX(ticket, NO_TICKET);
    return MIN(ticket, 0);
}

/* For a request that never went out. A denial has its record already. */
static void fail_unsent(struct forward *forward, enum reason reason, const char *detail)
{
    const struct decision decision = judge(forward);

    if (reason_describe(reason)->http_status >= 500 && decision_allows(&decision))
        ignore_result(open_record(forward, &decision));
    fail(forward, reason, detail);
}

/* Returns false if it has failed. */
static bool send_scrubbed(struct forward *forward, struct buffer *clean)
{
    bool is_sound = !clean->failed;

    if (!is_sound)
        fail(forward, REASON_BUSY, NULL);
    else if (!exchange_send(forward->exchange, buffer_slice(clean)))
        fetch_pause(&forward->fetch, true);
    buffer_free(clean);
    return is_sound;
}

static void relent(void *owner)
{
    struct buffer clean = BUFFER_UP_TO(KIB);

    scrubber_relent(&((struct forward *)owner)->swap.scrubber, &clean);
    send_scrubbed(owner, &clean);
}

static void on_data(struct fetch *fetch, struct slice data)
{
    struct forward *forward = forward_of(fetch);
    struct buffer clean = BUFFER_UP_TO(SCRUBBED_MAX);

    forward->outcome.bytes_down += data.size;
    if (!is_scrubbed(forward)) {
        if (!exchange_send(forward->exchange, data))
            fetch_pause(fetch, true);
        return;
    }
    scrubber_feed(&forward->swap.scrubber, data, &clean);
    if (forward->is_framed)
        scrubber_relent(&forward->swap.scrubber, &clean);
    else if (buffer_size(&forward->swap.scrubber.held) > 0 && !forward->swap.scrubber.keeps_size)
        set_timer(forward, relent, RELENT_MS);
    send_scrubbed(forward, &clean);
}

static bool is_encoded(const struct http_fields *fields)
{
    for (const struct http_field *field = fields->items; field < fields->items + fields->count;
         field++)
        if ((slice_is_nocase(field->name, "Content-Encoding") ||
             slice_is_nocase(field->name, "Sec-WebSocket-Extensions")) &&
            field->value.size > 0 && !slice_is_nocase(field->value, "identity"))
            return true;
    return false;
}

static enum reason scrub_head(struct forward *forward, struct http_head *response)
{
    struct scrubber *scrubber = &forward->swap.scrubber;
    bool has_body = response->status == 101 ||
                    (http_response_has_body(response, forward->exchange->request.method) &&
                     !response->ends_stream && !(response->has_length && response->length == 0));

    if (has_body && is_encoded(&response->fields))
        return REASON_RESPONSE_ENCODED;
    forward->is_framed =
        response->status == 101 ||
        slice_starts_with(http_field_find(&response->fields, "Content-Type"), "application/grpc");
    scrubber->keeps_size =
        forward->is_framed || response->status == 206 || response->length > RESIZED_MAX;
    response->has_length &= scrubber->keeps_size || !has_body;
    return swap_back(&forward->swap, &response->fields, &response->phrase) < 0 ? REASON_BAD_RESPONSE
                                                                               : REASON_NONE;
}

static void on_head(struct fetch *fetch, struct http_head *response)
{
    struct forward *forward = forward_of(fetch);
    const struct http_head *request = &forward->exchange->request;
    enum reason failure = response->status == 407 && flow_of(forward)->path == PATH_PROXY_REQUESTS
                              ? REASON_UPSTREAM_PROXY_FAILED
                          : is_scrubbed(forward) ? scrub_head(forward, response)
                                                 : REASON_NONE;

    if (failure != REASON_NONE) {
        fail(forward, failure, NULL);
        return;
    }
    /* Over HTTP/1.1, trailers can follow only a body that has no length. */
    if (http_field_find(&response->fields, "Trailer").data &&
        http_response_has_body(response, request->method))
        response->has_length = false;
    /* It leads to QUIC, or round the name that was judged. */
    http_field_remove(&response->fields, "Alt-Svc");
    forward->outcome.status = response->status;
    exchange_respond(forward->exchange, response);
}

static void on_end(struct fetch *fetch, struct http_fields *trailers)
{
    struct forward *forward = forward_of(fetch);
    struct buffer clean = BUFFER_UP_TO(MIB);

    if (is_scrubbed(forward)) {
        scrubber_finish(&forward->swap.scrubber, &clean);
        clean.failed |= trailers && swap_back(&forward->swap, trailers, NULL) < 0;
        if (!send_scrubbed(forward, &clean))
            return;
    }
    conclude(forward, REASON_NONE);
    exchange_finish(forward->exchange, trailers);
}

static void ask_for_origin(void *owner)
{
    struct forward *forward = owner;
    origins_ask(forward->pool, &forward->wait);
}

static bool can_repeat(const struct forward *forward, int cause)
{
    const struct http_head *request = &forward->exchange->request;
    bool is_harmless = slice_is(request->method, "GET") || slice_is(request->method, "HEAD");

    return !forward->has_retried && !request->chunked && request->length == 0 &&
           !forward->exchange->responded && (cause == -EAGAIN || (cause == -ESTALE && is_harmless));
}

static void on_failure(struct fetch *fetch, int cause)
{
    struct forward *forward = forward_of(fetch);
    const struct lane *up = &flow_of(forward)->sandbox->meter.up;

    if (can_repeat(forward, cause)) {
        forward->has_retried = true;
        set_timer(forward, ask_for_origin, 0);
    } else if (cause == -ESTALE) { /* as the origin would have it: clients know this race */
        conclude(forward, REASON_CONNECTION_RESET);
        exchange_abort(forward->exchange);
    } else if (cause == -EDQUOT) {
        fail(forward, *up->total >= up->limit ? REASON_UPLOAD_LIMIT : REASON_DOWNLOAD_LIMIT, NULL);
    } else {
        fail(forward, cause == -EBADMSG ? REASON_BAD_RESPONSE : REASON_CONNECTION_RESET, NULL);
    }
}

static void on_origin_drained(struct fetch *fetch)
{
    exchange_pause(forward_of(fetch)->exchange, false);
}

static const struct fetch_calls fetch_calls = {on_head, on_data, on_origin_drained, on_end,
                                               on_failure};

static void on_body(void *state, struct slice data)
{
    struct forward *forward = state;

    forward->outcome.bytes_up += data.size;
    if (!fetch_send(&forward->fetch, data))
        exchange_pause(forward->exchange, true);
}

static void on_body_end(void *state, const struct http_fields *trailers)
{
    struct forward *forward = state;

    forward->request_ended = true;
    fetch_finish(&forward->fetch, trailers);
}

static void on_guest_drained(void *state)
{
    fetch_pause(&((struct forward *)state)->fetch, false);
}

static void on_release(void *state)
{
    struct forward *forward = state;

    conclude(forward, REASON_NONE);
    flow_of(forward)->sandbox->request_count--;
    swap_free(&forward->swap);
    free(forward);
}

static const struct responder responder = {on_body, on_body_end, on_guest_drained, on_release};

/* Only over TLS that the gateway has verified, and not in a request whose purpose is an echo. */
static uint16_t usable_secrets(const struct forward *forward, const struct decision *decision)
{
    const struct slice method = forward->exchange->request.method;
    bool is_echoed = slice_is_nocase(method, "TRACE") || slice_is_nocase(method, "TRACK");

    return flow_of(forward)->inspected && !is_echoed ? decision->secrets : 0;
}

static enum reason send_head(struct forward *forward, const struct origin *origin,
                             const struct decision *decision)
{
    struct http_head request = forward->exchange->request;
    CLEANUP(upstream_release) struct upstream_text text = {0};
    const uint16_t secrets = usable_secrets(forward, decision);

    swap_free(&forward->swap);
    swap_init(&forward->swap);
    if (secrets && swap_request(&forward->swap, flow_of(forward)->sandbox, secrets, &request) < 0)
        return REASON_HEAD_TOO_LARGE;
    if (open_record(forward, decision) < 0) {
        contact_record_refused_request(flow_of(forward), &forward->wait.target,
                                       &(struct decision){.reason = REASON_LOG_FULL},
                                       &forward->exchange->request);
        return REASON_LOG_FULL;
    }
    if (!forward->wait.upgrades)
        request.upgrade = (struct slice){0};
    if (origin->flow->path == PATH_PROXY_REQUESTS &&
        upstream_address_request(origin->flow, &request, &text) < 0)
        return REASON_BUSY;
    forward->fetch.is_sensitive = is_scrubbed(forward);

    int status = fetch_start(&forward->fetch, origin->client, &request);
    buffer_free(&forward->swap.text);
    return status < 0 ? REASON_BUSY : REASON_NONE;
}

/* It is judged afresh, and by the address too, which another request may have been allowed. */
static void on_origin(struct origin_wait *wait, struct origin *origin, enum reason failure,
                      const char *detail)
{
    struct forward *forward = CONTAINER_OF(wait, struct forward, wait);
    struct flow *flow = flow_of(forward);
    struct decision decision = judge(forward);

    if (origin && origin->flow->path == PATH_DIRECT && decision.by_request)
        decision = decide_resolved(flow_judge(flow), &decision, &origin->flow->origin_address,
                                   wait->target.port);
    if (origin && !decision_allows(&decision)) {
        contact_record_denial(flow, &wait->target, &decision, NULL);
        failure = decision.reason;
    } else if (origin &&
               (detail = swap_find_missing(flow->sandbox, usable_secrets(forward, &decision),
                                           &forward->exchange->request))) {
        failure = REASON_SECRET_UNAVAILABLE;
    } else if (origin) {
        failure = send_head(forward, origin, &decision);
    }
    if (failure != REASON_NONE) {
        fail_unsent(forward, failure, detail);
        return;
    }
    if (forward->request_ended)
        fetch_finish(&forward->fetch, NULL);
    exchange_pause(forward->exchange, false);
}

static void look_for_secrets_again(void *owner);

static void begin(struct forward *forward, const struct decision *decision)
{
    const char *missing = swap_find_missing(
        flow_of(forward)->sandbox, usable_secrets(forward, decision), &forward->exchange->request);

    if (lacks_approval(forward, decision))
        approval_ask(flow_of(forward)->sandbox, &forward->wait.target, decision,
                     &forward->exchange->request, &forward->approval);
    else if (!missing)
        ask_for_origin(forward);
    else if (forward->has_waited)
        fail_unsent(forward, REASON_SECRET_UNAVAILABLE, missing);
    else
        set_timer(forward, look_for_secrets_again, SECRET_WAIT_MS);
}

static void look_for_secrets_again(void *owner)
{
    struct forward *forward = owner;
    const struct decision decision = judge(forward);

    forward->has_waited = true;
    begin(forward, &decision);
}

static void on_answer(struct approval_wait *wait, enum reason refusal)
{
    struct forward *forward = CONTAINER_OF(wait, struct forward, approval);
    struct flow *flow = flow_of(forward);
    const struct decision decision = judge(forward),
                          denial = {.reason = refusal, .rule = decision.rule};

    if (refusal == REASON_NONE)
        forward->approved = decision.asks;
    if (refusal == REASON_NONE || refusal == REASON_POLICY_CHANGED) {
        begin(forward, &decision);
        return;
    }
    contact_record_refused_request(flow, &forward->wait.target, &denial,
                                   &forward->exchange->request);
    fail(forward, refusal, NULL);
}

void forward_request(struct origins *pool, struct exchange *exchange,
                     const struct authority *target, const struct decision *decision)
{
    struct forward *forward = calloc(1, sizeof(*forward));

    if (!forward) {
        refusal_send(exchange, REASON_BUSY, target, NULL);
        return;
    }
    forward->fetch.calls = &fetch_calls;
    /* Any other protocol, h2c for one, would carry requests past the check of each. */
    forward->wait = (struct origin_wait){
        .target = *target,
        .upgrades = slice_is_nocase(exchange->request.upgrade, "websocket"),
        .handler = on_origin,
    };
    forward->approval.handler = on_answer;
    forward->pool = pool;
    forward->exchange = exchange;
    forward->ticket = NO_TICKET;
    pool->flow->sandbox->request_count++;
    exchange_serve(exchange, &responder, forward);
    exchange_pause(exchange, true);
    begin(forward, decision);
}

bool forward_judge_again(struct exchange *exchange)
{
    struct forward *forward = exchange->state;

    if (exchange->responder != &responder || forward->done)
        return true;

    const struct decision decision = judge(forward);
    if (decision_allows(&decision) &&
        (forward->approval.link.next || !lacks_approval(forward, &decision)))
        return true;
    conclude(forward, REASON_POLICY_CHANGED);
    exchange_abort(exchange);
    return false;
}
