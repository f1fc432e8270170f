/*
 * All I/O and all callbacks happen in handle_events(). The exchange's functions only queue output,
 * set flags and schedule that handler, so a responder is never released during one of its own
 * calls.
 *
 * A connection alternates between SERVER_READING_HEAD and SERVER_EXCHANGING. If it is not kept
 * alive, it ends in SERVER_LINGERING, which discards input until the client closes.
 */
#include "lib/http/server.h"

#include <errno.h>

#include "lib/base/clock.h"

#define READ_SIZE (32 * KIB)
#define INPUT_MAX (HTTP_HEAD_MAX + READ_SIZE)
#define OUTPUT_HIGH_WATER (64 * KIB)
#define OUTPUT_MAX (64 * MIB)
#define SENDFILE_MAX (2 * MIB)

enum {
    LINGER_MS = 2000,
    KEEP_ALIVE_MS = 120000,
    /* run_phase() returns one of these, or an enum http_server_end. */
    STEP_AGAIN = -1,
    STEP_WAIT = -2,
};

static struct http_server *schedule_server(struct exchange *exchange)
{
    struct http_server *server = CONTAINER_OF(exchange, struct http_server, exchange);

    if (!server->in_event_handler)
        watch_wake(&server->stream->watch);
    return server;
}

static void send_head(struct exchange *exchange, const struct http_head *response)
{
    struct http_server *server = schedule_server(exchange);
    const struct http_head *request = &exchange->request;
    struct http_head head;
    bool final = response->status >= 200 || response->status == 101;
    bool tunnel = response->status / 100 == 2 && slice_is(request->method, "CONNECT");

    INVARIANT(!exchange->responded);
    if (!final && request->is_http10)
        return;
    http_head_copy(&head, response);
    server->current.sends_body = http_response_has_body(&head, request->method);
    bool length_unknown = server->current.sends_body && !head.has_length;
    server->current.chunked = length_unknown && !request->is_http10;
    server->current.close_after |=
        final && !tunnel && (!request->keep_alive || (length_unknown && request->is_http10));
    server->current.switching_protocols = head.status == 101;
    server->current.sends_body |= server->current.switching_protocols;
    exchange->responded = final;

    head.has_length &= head.status >= 200 && head.status != 204 && !tunnel;
    head.chunked = server->current.chunked;
    head.keep_alive = !server->current.close_after || !final;
    head.is_http10 = request->is_http10 && !tunnel;
    if (head.status != 101)
        head.upgrade = (struct slice){0};
    http_write_response(&head, &server->output);
}

static bool send_data(struct exchange *exchange, struct slice data)
{
    struct http_server *server = schedule_server(exchange);

    if (server->current.chunked)
        http_write_chunk(data, &server->output);
    else if (server->current.sends_body)
        buffer_add(&server->output, data);
    server->current.drain_pending |= buffer_size(&server->output) >= OUTPUT_HIGH_WATER;
    return !server->current.drain_pending;
}

static void send_file(struct exchange *exchange, int file, uint64_t offset, uint64_t size)
{
    struct http_server *server = schedule_server(exchange);

    INVARIANT(!server->current.chunked && server->current.file_remaining == 0);
    server->current.file = file;
    server->current.file_offset = offset;
    server->current.file_remaining = server->current.sends_body ? size : 0;
    server->current.drain_pending = true;
}

static void finish_response(struct exchange *exchange, const struct http_fields *trailers)
{
    struct http_server *server = schedule_server(exchange);

    if (server->current.chunked)
        http_write_last_chunk(trailers, &server->output);
    server->current.finished = true;
}

static void abort_exchange(struct exchange *exchange)
{
    schedule_server(exchange)->current.aborted = true;
}

static void set_paused(struct exchange *exchange, bool paused)
{
    if (CONTAINER_OF(exchange, struct http_server, exchange)->current.paused != paused)
        schedule_server(exchange)->current.paused = paused;
}

static void hijack_connection(struct exchange *exchange)
{
    struct http_server *server = schedule_server(exchange);
    server->current.hijacked = server->current.finished = true;
}

static const struct exchange_ops http1_ops = {
    .respond = send_head,
    .send = send_data,
    .send_file = send_file,
    .finish = finish_response,
    .abort = abort_exchange,
    .pause = set_paused,
    .hijack = hijack_connection,
};

static void release_responder(struct http_server *server)
{
    const struct responder *responder = server->exchange.responder;

    server->exchange.responder = NULL;
    if (responder && responder->release)
        responder->release(server->exchange.state);
}

static void enter_phase(struct http_server *server, int phase)
{
    server->phase = phase;
    server->phase_started_ms = server->last_activity_ms;
}

static void reject_request(struct http_server *server, int cause)
{
    release_responder(server);
    server->current.close_after = server->current.body_ended = true;
    if (server->exchange.responded)
        server->current.aborted = true;
    else
        server->callbacks->bad_request(server->owner, &server->exchange, cause);
}

static int begin_exchange(struct http_server *server)
{
    struct exchange *exchange = &server->exchange;

    /* Some clients send an extra CRLF after a body (RFC 9112 section 2.2). */
    if (server->scanned == 0 && slice_starts_with(buffer_slice(&server->input), "\r\n"))
        buffer_consume(&server->input, 2);

    int size = http_head_size(buffer_slice(&server->input), &server->scanned);
    if (size == -EAGAIN)
        return server->input_ended ? HTTP_ENDED_CLOSE : STEP_WAIT;

    int status = size;
    if (size > 0) {
        buffer_add(&server->head_text, slice_head(buffer_slice(&server->input), (size_t)size));
        buffer_consume(&server->input, (size_t)size);
        status = http_parse_request(buffer_slice(&server->head_text), &exchange->request);
    }
    if (status < 0)
        memset(&exchange->request, 0, sizeof(exchange->request));
    enter_phase(server, SERVER_EXCHANGING);
    exchange->responded = false;
    server->current =
        (struct http1_exchange_state){.body = http_body_of_request(&exchange->request)};
    if (status < 0)
        reject_request(server, status);
    else
        server->callbacks->request(server->owner, exchange);
    return STEP_AGAIN;
}

static void end_body(struct http_server *server, struct slice trailer_text)
{
    const struct responder *responder = server->exchange.responder;
    struct http_fields trailers;

    server->current.body_ended = true;
    if (trailer_text.size > 0 && http_parse_trailers(trailer_text, &trailers) < 0)
        reject_request(server, -EBADMSG);
    else if (responder && responder->body_end && !server->current.finished)
        responder->body_end(server->exchange.state, trailer_text.size > 0 ? &trailers : NULL);
}

/* Delivers the next part of the request body. Returns false if there was none. */
static bool deliver_body(struct http_server *server)
{
    const struct responder *responder = server->exchange.responder;
    struct slice input = buffer_slice(&server->input), rest = input, data;

    if (server->current.switching_protocols && server->current.body_ended &&
        !server->current.hijacked) {
        server->current.body = (struct http_body){.state = BODY_UNTIL_CLOSE};
        server->current.switching_protocols = server->current.body_ended = false;
        server->current.close_after = true;
    }
    if (server->current.body_ended || (server->current.paused && !server->current.finished))
        return false;

    int event = http_body_next(&server->current.body, &rest, &data);
    if (event < 0)
        reject_request(server, event);
    else if (event == HTTP_BODY_END)
        end_body(server, data);
    else if (event == HTTP_BODY_NEED_INPUT && server->input_ended &&
             http_body_ends_at_close(&server->current.body))
        end_body(server, SLICE(""));
    else if (event == HTTP_BODY_NEED_INPUT)
        server->current.aborted |= server->input_ended && !server->current.finished;
    else if (responder && responder->body && !server->current.finished)
        responder->body(server->exchange.state, data);
    buffer_consume(&server->input, input.size - rest.size);
    return event != HTTP_BODY_NEED_INPUT;
}

/* Returns 0 once all queued output is written, and -EAGAIN until then. */
static int write_output(struct http_server *server)
{
    struct http1_exchange_state *current = &server->current;
    const int status = stream_flush(server->stream, &server->output);
    if (status < 0 || current->file_remaining == 0)
        return status;

    ssize_t written = stream_send_file(server->stream, current->file, current->file_offset,
                                       MIN(current->file_remaining, SENDFILE_MAX));
    if (written < 0)
        return (int)written;
    current->file_offset += (size_t)written;
    current->file_remaining -= (size_t)written;
    return current->file_remaining > 0 ? -EAGAIN : 0;
}

static int end_exchange(struct http_server *server)
{
    release_responder(server);
    if (server->current.hijacked)
        return server->current.body_ended ? HTTP_ENDED_HIJACKED : HTTP_ENDED_ABORT;
    buffer_free(&server->head_text);
    buffer_free(&server->output);
    server->scanned = 0;
    server->was_used = true;
    if (!server->current.close_after && server->current.body_ended) {
        enter_phase(server, SERVER_READING_HEAD);
        if (buffer_size(&server->input) == 0)
            return STEP_AGAIN;
        watch_wake(&server->stream->watch); /* serve others between pipelined requests */
        return STEP_WAIT;
    }
    /* Closing with unread input would send a reset, and the client could lose the response. */
    stream_half_close(server->stream);
    enter_phase(server, SERVER_LINGERING);
    return STEP_AGAIN;
}

static int continue_exchange(struct http_server *server)
{
    struct http1_exchange_state *current = &server->current;

    while (!current->aborted && deliver_body(server))
        continue;

    int status = write_output(server);
    if (current->aborted || (status < 0 && status != -EAGAIN))
        return HTTP_ENDED_ABORT;
    if (status == -EAGAIN)
        return STEP_WAIT;
    if (current->finished)
        return end_exchange(server);
    if (!current->drain_pending)
        return STEP_WAIT;
    current->drain_pending = false;
    if (server->exchange.responder && server->exchange.responder->drained)
        server->exchange.responder->drained(server->exchange.state);
    return STEP_AGAIN;
}

static int run_phase(struct http_server *server)
{
    switch (server->phase) {
    case SERVER_READING_HEAD:
        return begin_exchange(server);
    case SERVER_EXCHANGING:
        return continue_exchange(server);
    default:
        buffer_free(&server->input);
        return server->input_ended ? HTTP_ENDED_CLOSE : STEP_WAIT;
    }
}

static bool wants_input(const struct http_server *server)
{
    return !server->input_ended && buffer_size(&server->input) < HTTP_HEAD_MAX;
}

static int read_input(struct http_server *server)
{
    if (server->phase == SERVER_READING_HEAD && buffer_size(&server->input) == 0 &&
        server->was_used)
        server->phase_started_ms = server->last_activity_ms;

    ssize_t received = stream_read(server->stream, &server->input, READ_SIZE);
    server->input_ended = received == 0;
    return received < 0 && received != -EAGAIN ? HTTP_ENDED_ABORT : STEP_AGAIN;
}

static void handle_events(void *owner, unsigned ready)
{
    struct http_server *server = owner;
    int next = STEP_AGAIN;

    server->in_event_handler = true;
    server->last_activity_ms = clock_now_ms();
    if ((ready & WATCH_READ) && wants_input(server))
        next = read_input(server);
    while (next == STEP_AGAIN)
        next = run_phase(server);
    server->in_event_handler = false;
    if (next != STEP_WAIT) {
        server->callbacks->ended(server->owner, (enum http_server_end)next);
        return;
    }
    if (buffer_size(&server->input) == 0)
        buffer_free(&server->input);

    bool has_output = buffer_size(&server->output) > 0 || server->current.file_remaining > 0;
    stream_want(server->stream,
                (wants_input(server) ? WATCH_READ : 0) | (has_output ? WATCH_WRITE : 0));
}

void http_server_start(struct http_server *server, struct stream *stream, struct slice read_ahead,
                       const struct http_server_callbacks *calls, void *owner)
{
    memset(server, 0, offsetof(struct http_server, exchange.request.fields.items));
    server->exchange.ops = &http1_ops;
    server->stream = stream;
    server->callbacks = calls;
    server->owner = owner;
    server->input = BUFFER_UP_TO(INPUT_MAX);
    server->head_text = BUFFER_UP_TO(HTTP_HEAD_MAX);
    server->output = BUFFER_UP_TO(OUTPUT_MAX);
    server->phase_started_ms = server->last_activity_ms = clock_now_ms();
    buffer_add(&server->input, read_ahead);
    stream_set_handler(stream, handle_events, server);
    watch_wake(&stream->watch);
}

void http_server_stop(struct http_server *server)
{
    server->in_event_handler = true;
    release_responder(server);
    buffer_free(&server->input);
    buffer_free(&server->head_text);
    buffer_free(&server->output);
}

bool http_server_has_timed_out(const struct http_server *server, uint64_t now_ms, uint64_t head_ms,
                               uint64_t idle_ms)
{
    bool between_requests = server->was_used && buffer_size(&server->input) == 0;

    /*
     * A TLS client that has closed its side has given up, and the origin should stop working for
     * it. In clear, and after an upgrade, clients do half-close and then wait.
     */
    if (server->phase == SERVER_EXCHANGING && server->input_ended && server->stream->layer &&
        !http_body_ends_at_close(&server->current.body) && buffer_size(&server->output) == 0)
        idle_ms = MIN(idle_ms, (uint64_t)LINGER_MS);
    if (server->phase == SERVER_EXCHANGING)
        return now_ms > server->last_activity_ms + idle_ms;
    if (server->phase == SERVER_LINGERING)
        return now_ms > server->phase_started_ms + LINGER_MS;
    return now_ms >
           server->phase_started_ms + (between_requests ? MIN(idle_ms, KEEP_ALIVE_MS) : head_ms);
}
