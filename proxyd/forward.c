#include "proxyd/forward.h"

#include "lib/http/body.h"
#include "proxyd/contact.h"
#include "proxyd/dial.h"
#include "proxyd/refusal.h"
#include "proxyd/upstream.h"

#define READ_SIZE (64 * KIB)
#define OUTPUT_PAUSE (64 * KIB)
#define OUTPUT_MAX (512 * KIB)

enum {
    NO_TICKET = -1,
    INTERIM_RESPONSES_MAX = 16,
};

struct forward {
    struct flow *flow;
    struct exchange *exchange;
    int ticket; /* of the request's record, until its status is known */
    struct buffer output, input;
    size_t scanned;
    unsigned interim_responses;
    struct http_body body;
    bool reused;       /* the origin's connection has served a request before */
    bool request_sent; /* or at least queued, to its end */
    bool cannot_write; /* the origin has stopped reading, but may still answer */
    bool paused, origin_keeps_alive, done;
};

static void on_idle_origin(void *flow, unsigned ready)
{
    if (ready & WATCH_READ)
        contact_close(flow, REASON_NONE);
}

void forward_keep_origin(struct flow *flow)
{
    stream_hand_over(&flow->origin, on_idle_origin, flow);
    stream_want(&flow->origin, WATCH_READ);
}

static void complete_record(struct forward *forward, unsigned status, enum reason reason)
{
    if (forward->ticket != NO_TICKET)
        recorder_complete(flow_recorder(forward->flow), forward->ticket, status, reason);
    forward->ticket = NO_TICKET;
}

static void fail(struct forward *forward, enum reason reason)
{
    if (forward->flow->origin.metering.spent)
        reason = contact_spent_reason(forward->flow);

    /* As the origin would have it: clients retry when a kept connection closes under a request. */
    bool raced =
        forward->reused && reason == REASON_CONNECTION_RESET && buffer_size(&forward->input) == 0;

    forward->done = true;
    complete_record(forward, 0, reason);
    contact_close(forward->flow, reason);
    if (forward->exchange->responded || raced)
        exchange_abort(forward->exchange);
    else
        refusal_send(forward->exchange, reason, &forward->flow->target, NULL);
}

static void finish(struct forward *forward, const struct http_fields *trailers,
                   bool origin_is_clean)
{
    forward->done = true;
    exchange_finish(forward->exchange, trailers);
    if (origin_is_clean && forward->origin_keeps_alive && forward->request_sent &&
        !forward->cannot_write && buffer_size(&forward->output) == 0)
        forward_keep_origin(forward->flow);
    else
        contact_close(forward->flow, REASON_NONE);
}

/* Any other protocol, h2c for one, would carry requests past the check of each. */
static bool asks_for_websocket(const struct http_head *request)
{
    return slice_is_nocase(request->upgrade, "websocket");
}

static void switch_protocols(struct forward *forward, const struct http_head *response)
{
    if (!asks_for_websocket(&forward->exchange->request) ||
        !slice_is_nocase(response->upgrade, "websocket") || !forward->request_sent ||
        buffer_size(&forward->output) > 0) {
        fail(forward, REASON_BAD_RESPONSE);
        return;
    }
    forward->done = true;
    complete_record(forward, response->status, REASON_NONE);
    forward_keep_origin(forward->flow);
    stream_want(&forward->flow->origin, 0);
    exchange_respond(forward->exchange, response);
    exchange_send(forward->exchange, buffer_slice(&forward->input));
    exchange_take_over(forward->exchange);
}

/* Each of these two returns false when it can go no further with what has been read. */
static bool relay_head(struct forward *forward)
{
    struct http_head response;
    struct slice input = buffer_slice(&forward->input);
    int size = http_head_size(input, &forward->scanned);

    if (size == -EAGAIN)
        return false;
    if (size < 0 || http_parse_response(slice_head(input, (size_t)size), &response) < 0 ||
        (response.status < 200 && ++forward->interim_responses > INTERIM_RESPONSES_MAX)) {
        fail(forward, REASON_BAD_RESPONSE);
        return false;
    }
    if (response.status == 407 && forward->flow->path == PATH_PROXY_REQUESTS) {
        fail(forward, REASON_UPSTREAM_PROXY_FAILED);
        return false;
    }
    buffer_consume(&forward->input, (size_t)size);
    forward->scanned = 0;
    if (response.status == 101) {
        switch_protocols(forward, &response);
        return false;
    }
    if (response.status >= 200) {
        complete_record(forward, response.status, REASON_NONE);
        forward->body = http_body_of_response(&response, forward->exchange->request.method);
        forward->origin_keeps_alive = response.keep_alive;
    }
    exchange_respond(forward->exchange, &response);
    return true;
}

static bool relay_body(struct forward *forward)
{
    struct slice input = buffer_slice(&forward->input), rest = input, data = {0};
    struct http_fields trailers;
    int piece = http_body_next(&forward->body, &rest, &data);

    if (piece < 0 ||
        (piece == HTTP_PIECE_END && data.size > 0 && http_parse_trailers(data, &trailers) < 0))
        fail(forward, REASON_BAD_RESPONSE);
    else if (piece == HTTP_PIECE_END)
        finish(forward, data.size > 0 ? &trailers : NULL, rest.size == 0);
    else if (piece == HTTP_PIECE_DATA)
        forward->paused = !exchange_send(forward->exchange, data);
    buffer_consume(&forward->input, input.size - rest.size);
    return piece == HTTP_PIECE_DATA;
}

static void read_response(struct forward *forward)
{
    ssize_t got = stream_read(&forward->flow->origin, &forward->input, READ_SIZE);

    if (got == 0 && forward->exchange->responded && http_body_ends_at_close(&forward->body))
        finish(forward, NULL, false);
    else if (got <= 0 && got != -EAGAIN)
        fail(forward, REASON_CONNECTION_RESET);
    while (got > 0 && (forward->exchange->responded ? relay_body(forward) : relay_head(forward)))
        continue;
    if (buffer_size(&forward->input) == 0)
        buffer_free(&forward->input);
}

static void write_request(struct forward *forward)
{
    int status =
        forward->cannot_write ? -EPIPE : stream_flush(&forward->flow->origin, &forward->output);

    if (status == -EDQUOT)
        fail(forward, REASON_UPLOAD_LIMIT);
    forward->cannot_write = status < 0 && status != -EAGAIN;
    if (status != -EAGAIN)
        buffer_free(&forward->output);
    exchange_pause(forward->exchange, buffer_size(&forward->output) >= OUTPUT_PAUSE);
}

static void update_interest(struct forward *forward)
{
    if (!forward->done)
        stream_want(&forward->flow->origin,
                    (forward->paused ? 0 : WATCH_READ) |
                        (buffer_size(&forward->output) > 0 ? WATCH_WRITE : 0));
}

static void on_origin_ready(void *owner, unsigned ready)
{
    struct forward *forward = owner;

    if (ready & WATCH_WRITE)
        write_request(forward);
    if ((ready & WATCH_READ) && !forward->paused && !forward->done)
        read_response(forward);
    update_interest(forward);
}

static void on_body(void *state, struct slice data)
{
    struct forward *forward = state;

    if (forward->done)
        return;
    if (forward->exchange->request.chunked)
        http_write_chunk(data, &forward->output);
    else
        buffer_add(&forward->output, data);
    write_request(forward);
    update_interest(forward);
}

static void on_body_end(void *state, const struct http_fields *trailers)
{
    struct forward *forward = state;

    forward->request_sent = true;
    if (forward->done || !forward->exchange->request.chunked)
        return;
    http_write_last_chunk(trailers, &forward->output);
    write_request(forward);
    update_interest(forward);
}

static void on_drained(void *state)
{
    ((struct forward *)state)->paused = false;
    update_interest(state);
}

static void on_release(void *state)
{
    struct forward *forward = state;

    if (!forward->done) {
        dial_cancel(forward->flow);
        contact_close(forward->flow, REASON_CONNECTION_RESET);
    }
    complete_record(forward, 0, REASON_NONE);
    buffer_free(&forward->output);
    buffer_free(&forward->input);
    free(forward);
}

static const struct responder responder = {on_body, on_body_end, on_drained, on_release};

static void on_dialled(void *owner, enum reason failure)
{
    struct forward *forward = owner;
    struct flow *flow = forward->flow;
    struct http_head request = forward->exchange->request;
    struct record record;

    if (failure == REASON_NONE) {
        const struct decision decision = decide_dial(flow_judge(flow), &flow->target);
        contact_describe_request(flow, &flow->target, &decision, &request, &record);
        forward->ticket = recorder_park(flow_recorder(flow), &record);
        failure = forward->ticket < 0 ? REASON_LOG_FULL : REASON_NONE;
    }
    if (failure != REASON_NONE) {
        forward->ticket = NO_TICKET;
        fail(forward, failure);
        return;
    }
    if (!asks_for_websocket(&request))
        request.upgrade = (struct slice){0};
    if (flow->path == PATH_PROXY_REQUESTS)
        upstream_write_request(flow, &request, &forward->output);
    else
        http_write_request(&request, &forward->output);
    stream_hand_over(&flow->origin, on_origin_ready, forward);
    write_request(forward);
    update_interest(forward);
}

void forward_request(struct flow *flow, struct exchange *exchange, const struct authority *target)
{
    /* Proxies pass plain requests on, but not an upgrade. */
    enum path by_proxy =
        asks_for_websocket(&exchange->request) ? PATH_PROXY_TUNNEL : PATH_PROXY_REQUESTS;
    struct forward *forward = malloc(sizeof(*forward));

    if (!forward) {
        refusal_send(exchange, REASON_BUSY, target, NULL);
        return;
    }
    *forward = (struct forward){
        .flow = flow,
        .exchange = exchange,
        .ticket = NO_TICKET,
        .output = BUFFER_UP_TO(OUTPUT_MAX),
        .input = BUFFER_UP_TO(HTTP_HEAD_MAX + READ_SIZE),
    };
    exchange_serve(exchange, &responder, forward);
    exchange_pause(exchange, true);
    if (flow->in_contact && authority_same_host(&flow->target, target) &&
        flow->target.port == target->port &&
        (flow->path != PATH_PROXY_REQUESTS || flow->path == by_proxy)) {
        forward->reused = flow->origin.sent > 0;
        on_dialled(forward, REASON_NONE);
        return;
    }
    contact_close(flow, REASON_NONE);
    flow->target = *target;
    dial_start(flow, by_proxy, on_dialled, forward);
}
