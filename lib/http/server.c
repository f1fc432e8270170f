/*
 * All work happens in pump(). The exchange's calls only queue output and set flags, and wake the
 * pump if they come from outside it, so a responder is never released in the middle of its own
 * call.
 */
#include "lib/http/server.h"

#include <errno.h>
#include <unistd.h>

#include "lib/base/clock.h"

#define READ_SIZE (32 * KIB)
#define INPUT_MAX (HTTP_HEAD_MAX + READ_SIZE)
#define OUTPUT_PAUSE (64 * KIB)
#define OUTPUT_MAX (64 * MIB)
#define SMALL_FILE_MAX (60 * KIB)
#define FILE_STEP (2 * MIB)

enum {
    LINGER_MS = 2000,
    KEEP_ALIVE_MS = 120000,
    /* What step() returns besides an enum http_ending. */
    STEP_AGAIN = -1,
    STEP_WAIT = -2,
};

static struct http_server *touch(struct exchange *exchange)
{
    struct http_server *server = CONTAINER_OF(exchange, struct http_server, exchange);

    if (!server->pumping)
        watch_wake(&server->stream->watch);
    return server;
}

static void carry_head(struct exchange *exchange, const struct http_head *response)
{
    struct http_server *server = touch(exchange);
    const struct http_head *request = &exchange->request;
    struct http_head head = *response;
    bool final = head.status >= 200 || head.status == 101;
    bool tunnel = head.status / 100 == 2 && slice_is(request->method, "CONNECT");

    INVARIANT(!exchange->responded);
    if (!final && request->is_old_version)
        return;
    server->now.sends_body = http_response_has_body(&head, request->method);
    bool unsized = server->now.sends_body && !head.has_length;
    server->now.chunked = unsized && !request->is_old_version;
    server->now.closes |=
        final && !tunnel && (!request->keep_alive || (unsized && request->is_old_version));
    server->now.switches = head.status == 101;
    server->now.sends_body |= server->now.switches;
    exchange->responded = final;

    head.has_length &= head.status >= 200 && head.status != 204 && !tunnel;
    head.chunked = server->now.chunked;
    head.keep_alive = !server->now.closes || !final;
    head.is_old_version = request->is_old_version && !tunnel;
    if (head.status != 101)
        head.upgrade = (struct slice){0};
    http_write_response(&head, &server->output);
}

static bool carry_data(struct exchange *exchange, struct slice data)
{
    struct http_server *server = touch(exchange);

    if (server->now.chunked)
        http_write_chunk(data, &server->output);
    else if (server->now.sends_body)
        buffer_add(&server->output, data);
    server->now.awaits_drain |= buffer_size(&server->output) >= OUTPUT_PAUSE;
    return !server->now.awaits_drain;
}

static void carry_file(struct exchange *exchange, int file, uint64_t offset, uint64_t size)
{
    struct http_server *server = touch(exchange);

    INVARIANT(!server->now.chunked && server->now.file_remaining == 0);
    server->now.file = file;
    server->now.file_offset = offset;
    server->now.file_remaining = server->now.sends_body ? size : 0;
    server->now.awaits_drain = true;
}

static void carry_end(struct exchange *exchange, const struct http_fields *trailers)
{
    struct http_server *server = touch(exchange);

    if (server->now.chunked)
        http_write_last_chunk(trailers, &server->output);
    server->now.finished = true;
}

static void carry_abort(struct exchange *exchange)
{
    touch(exchange)->now.aborted = true;
}

static void carry_pause(struct exchange *exchange, bool paused)
{
    if (CONTAINER_OF(exchange, struct http_server, exchange)->now.paused != paused)
        touch(exchange)->now.paused = paused;
}

static void carry_take_over(struct exchange *exchange)
{
    struct http_server *server = touch(exchange);
    server->now.taken_over = server->now.finished = true;
}

static const struct carrier http1 = {
    carry_head, carry_data, carry_file, carry_end, carry_abort, carry_pause, carry_take_over,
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
    server->phase_began_ms = server->progressed_ms;
}

static void refuse(struct http_server *server, int cause)
{
    release_responder(server);
    server->now.closes = server->now.body_ended = true;
    if (server->exchange.responded)
        server->now.aborted = true;
    else
        server->calls->bad_request(server->owner, &server->exchange, cause);
}

static int begin_exchange(struct http_server *server)
{
    struct exchange *exchange = &server->exchange;

    /* Some clients end a body with a line break that it does not count. */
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
    server->now = (struct exchange_progress){.body = http_body_of_request(&exchange->request)};
    if (status < 0)
        refuse(server, status);
    else
        server->calls->request(server->owner, exchange);
    return STEP_AGAIN;
}

static void end_body(struct http_server *server, struct slice trailer_text)
{
    const struct responder *responder = server->exchange.responder;
    struct http_fields trailers;

    server->now.body_ended = true;
    if (trailer_text.size > 0 && http_parse_trailers(trailer_text, &trailers) < 0)
        refuse(server, -EBADMSG);
    else if (responder && responder->body_end && !server->now.finished)
        responder->body_end(server->exchange.state, trailer_text.size > 0 ? &trailers : NULL);
}

/* Hands on one piece of the request's body. Returns false if there was none. */
static bool feed_body(struct http_server *server)
{
    const struct responder *responder = server->exchange.responder;
    struct slice input = buffer_slice(&server->input), rest = input, data;

    if (server->now.switches && server->now.body_ended && !server->now.taken_over) {
        server->now.body = (struct http_body){.state = BODY_UNTIL_CLOSE};
        server->now.switches = server->now.body_ended = false;
        server->now.closes = true;
    }
    if (server->now.body_ended || (server->now.paused && !server->now.finished))
        return false;

    int piece = http_body_next(&server->now.body, &rest, &data);
    if (piece < 0)
        refuse(server, piece);
    else if (piece == HTTP_PIECE_END)
        end_body(server, data);
    else if (piece == HTTP_PIECE_NONE && server->input_ended &&
             http_body_ends_at_close(&server->now.body))
        end_body(server, SLICE(""));
    else if (piece == HTTP_PIECE_NONE)
        server->now.aborted |= server->input_ended && !server->now.finished;
    else if (responder && responder->body && !server->now.finished)
        responder->body(server->exchange.state, data);
    buffer_consume(&server->input, input.size - rest.size);
    return piece != HTTP_PIECE_NONE;
}

/* A small file leaves in one packet with its head. */
static void inline_small_file(struct http_server *server)
{
    struct exchange_progress *now = &server->now;
    const size_t size = now->file_remaining <= SMALL_FILE_MAX ? now->file_remaining : 0;
    char *room =
        size > 0 && buffer_size(&server->output) > 0 ? buffer_reserve(&server->output, size) : NULL;

    if (room && pread(now->file, room, size, (off_t)now->file_offset) == (ssize_t)size) {
        buffer_commit(&server->output, size);
        now->file_remaining = 0;
    }
}

/* Returns 0 once everything queued is written. */
static int write_output(struct http_server *server)
{
    struct exchange_progress *now = &server->now;

    inline_small_file(server);

    int status = stream_flush(server->stream, &server->output);
    if (status < 0 || now->file_remaining == 0)
        return status;

    ssize_t written = stream_send_file(server->stream, now->file, now->file_offset,
                                       MIN(now->file_remaining, FILE_STEP));
    if (written < 0)
        return (int)written;
    now->file_offset += (size_t)written;
    now->file_remaining -= (size_t)written;
    return now->file_remaining > 0 ? -EAGAIN : 0;
}

static int end_exchange(struct http_server *server)
{
    release_responder(server);
    if (server->now.taken_over)
        return server->now.body_ended ? HTTP_ENDED_TAKEN_OVER : HTTP_ENDED_ABORT;
    buffer_free(&server->head_text);
    buffer_free(&server->output);
    server->scanned = 0;
    server->served_any = true;
    if (!server->now.closes && server->now.body_ended) {
        enter_phase(server, SERVER_READING_HEAD);
        if (buffer_size(&server->input) == 0)
            return STEP_AGAIN;
        watch_wake(&server->stream->watch); /* others get a turn between pipelined requests */
        return STEP_WAIT;
    }
    /* Closing with unread input would reset the connection, and could cost the client the reply. */
    stream_finish(server->stream);
    enter_phase(server, SERVER_LINGERING);
    return STEP_AGAIN;
}

static int continue_exchange(struct http_server *server)
{
    struct exchange_progress *now = &server->now;

    while (!now->aborted && feed_body(server))
        continue;

    int status = write_output(server);
    if (now->aborted || (status < 0 && status != -EAGAIN))
        return HTTP_ENDED_ABORT;
    if (status == -EAGAIN)
        return STEP_WAIT;
    if (now->finished)
        return end_exchange(server);
    if (!now->awaits_drain)
        return STEP_WAIT;
    now->awaits_drain = false;
    if (server->exchange.responder && server->exchange.responder->drained)
        server->exchange.responder->drained(server->exchange.state);
    return STEP_AGAIN;
}

static int step(struct http_server *server)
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
        server->served_any)
        server->phase_began_ms = server->progressed_ms;

    ssize_t got = stream_read(server->stream, &server->input, READ_SIZE);
    server->input_ended = got == 0;
    return got < 0 && got != -EAGAIN ? HTTP_ENDED_ABORT : STEP_AGAIN;
}

static void pump(void *owner, unsigned ready)
{
    struct http_server *server = owner;
    int next = STEP_AGAIN;

    server->pumping = true;
    server->progressed_ms = clock_now_ms();
    if ((ready & WATCH_READ) && wants_input(server))
        next = read_input(server);
    while (next == STEP_AGAIN)
        next = step(server);
    server->pumping = false;
    if (next != STEP_WAIT) {
        server->calls->ended(server->owner, (enum http_ending)next);
        return;
    }
    if (buffer_size(&server->input) == 0)
        buffer_free(&server->input);

    bool has_output = buffer_size(&server->output) > 0 || server->now.file_remaining > 0;
    stream_want(server->stream,
                (wants_input(server) ? WATCH_READ : 0) | (has_output ? WATCH_WRITE : 0));
}

void http_server_start(struct http_server *server, struct stream *stream, struct slice read_ahead,
                       const struct http_server_calls *calls, void *owner)
{
    memset(server, 0, sizeof(*server));
    server->exchange.carrier = &http1;
    server->stream = stream;
    server->calls = calls;
    server->owner = owner;
    server->input = BUFFER_UP_TO(INPUT_MAX);
    server->head_text = BUFFER_UP_TO(HTTP_HEAD_MAX);
    server->output = BUFFER_UP_TO(OUTPUT_MAX);
    server->phase_began_ms = server->progressed_ms = clock_now_ms();
    buffer_add(&server->input, read_ahead);
    stream_hand_over(stream, pump, server);
    watch_wake(&stream->watch);
}

void http_server_stop(struct http_server *server)
{
    server->pumping = true;
    release_responder(server);
    buffer_free(&server->input);
    buffer_free(&server->head_text);
    buffer_free(&server->output);
}

bool http_server_is_overdue(const struct http_server *server, uint64_t now_ms, uint64_t head_ms,
                            uint64_t idle_ms)
{
    bool between_requests = server->served_any && buffer_size(&server->input) == 0;

    if (server->phase == SERVER_EXCHANGING)
        return now_ms > server->progressed_ms + idle_ms;
    if (server->phase == SERVER_LINGERING)
        return now_ms > server->phase_began_ms + LINGER_MS;
    return now_ms >
           server->phase_began_ms + (between_requests ? MIN(idle_ms, KEEP_ALIVE_MS) : head_ms);
}
