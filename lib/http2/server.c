#include "lib/http2/server.h"

#include <errno.h>

#include "lib/base/hash.h"
#include "lib/formats/base64.h"

enum {
    WEBSOCKET_NONCE_SIZE = 16
};

struct http2_server_request {
    struct http2_stream stream;
    bool body_ended, sends_body, finished;
    /* For a WebSocket, whose frames follow an empty request as a second body. */
    bool is_websocket, upgrade_ended, has_switched;
    char websocket_key[2 * WEBSOCKET_NONCE_SIZE];
    struct exchange exchange; /* last, because its request is large and mostly unused */
};

static struct http2_server_request *request_of(struct exchange *exchange)
{
    return CONTAINER_OF(exchange, struct http2_server_request, exchange);
}

struct exchange *http2_server_exchange(struct list *link)
{
    return &CONTAINER_OF(link, struct http2_server_request, stream.link)->exchange;
}

static void abort_exchange(struct exchange *exchange)
{
    http2_reset_stream(&request_of(exchange)->stream,
                       exchange->needs_http1 ? NGHTTP2_HTTP_1_1_REQUIRED : NGHTTP2_INTERNAL_ERROR);
}

static void submit_head(struct exchange *exchange, const struct http_head *response)
{
    struct http2_server_request *request = request_of(exchange);

    INVARIANT(!exchange->responded);
    exchange->responded = response->status >= 200;
    request->sends_body =
        http_response_has_body(response, exchange->request.method) && !response->ends_stream;
    if (!request->stream.closed &&
        http2_send_head(&request->stream, response, request->sends_body) < 0)
        abort_exchange(exchange);
}

/* In HTTP/2 any 2xx accepts a WebSocket, so an ordinary success must not look like one. */
NOT_INLINED static void answer_websocket(struct exchange *exchange,
                                         const struct http_head *response)
{
    struct http_head head;

    http_head_copy(&head, response);
    if (response->status == 101) {
        request_of(exchange)->has_switched = true;
        head.status = 200;
        head.has_length = false;
        http_field_remove(&head.fields, "Sec-WebSocket-Accept");
    } else if (response->status / 100 == 2) {
        head.status = 502;
    }
    submit_head(exchange, &head);
}

static void send_head(struct exchange *exchange, const struct http_head *response)
{
    if (request_of(exchange)->is_websocket)
        answer_websocket(exchange, response);
    else
        submit_head(exchange, response);
}

static bool send_data(struct exchange *exchange, struct slice data)
{
    struct http2_server_request *request = request_of(exchange);
    return !request->sends_body || http2_send_data(&request->stream, data);
}

static void send_file(struct exchange *exchange, int file, uint64_t offset, uint64_t size)
{
    http2_send_file(&request_of(exchange)->stream, file, offset,
                    request_of(exchange)->sends_body ? size : 0);
}

/* The rest of the request body is read and discarded. */
static void finish_response(struct exchange *exchange, const struct http_fields *trailers)
{
    struct http2_server_request *request = request_of(exchange);

    request->finished = true;
    request->stream.paused = false;
    http2_send_end(&request->stream, trailers);
}

static void set_paused(struct exchange *exchange, bool paused)
{
    struct http2_server_request *request = request_of(exchange);

    request->stream.paused = paused && !request->finished;
    if (!paused)
        http2_schedule_stream(&request->stream);
}

static const struct exchange_ops http2_ops = {
    .respond = send_head,
    .send = send_data,
    .send_file = send_file,
    .finish = finish_response,
    .abort = abort_exchange,
    .pause = set_paused,
    .hijack = abort_exchange,
};

static struct http2_server *server_of(const struct http2_server_request *request)
{
    return CONTAINER_OF(request->stream.session, struct http2_server, session);
}

static struct http2_stream *accept_stream(struct http2_session *session, int32_t id)
{
    struct http2_server_request *request = malloc(sizeof(*request));

    if (!request)
        return NULL;
    memset(request, 0, offsetof(struct http2_server_request, exchange.request.fields.items));
    request->exchange.ops = &http2_ops;
    http2_add_stream(session, &request->stream, id);
    return &request->stream;
}

static void destroy_request(struct http2_server_request *request)
{
    const struct responder *responder = request->exchange.responder;

    if (responder && responder->release)
        responder->release(request->exchange.state);
    http2_remove_stream(&request->stream);
    free(request);
}

/* Gives an extended CONNECT the key that an HTTP/1.1 upgrade needs. */
static int begin_websocket(struct http2_server_request *request)
{
    struct http_head *head = &request->exchange.request;
    char nonce[WEBSOCKET_NONCE_SIZE];

    random_fill(nonce, sizeof(nonce));
    if (http_upgrade_kind(head) != HTTP_UPGRADE_WEBSOCKET || head->has_length ||
        !base64_encode(SLICE_OF_OBJECT(nonce), request->websocket_key,
                       sizeof(request->websocket_key)))
        return -EBADMSG;
    request->is_websocket = true;
    http_field_remove(&head->fields, "Sec-WebSocket-Key");
    http_field_add(&head->fields, "Sec-WebSocket-Key", slice_of(request->websocket_key));
    return 0;
}

/* `text` stays valid in the stream's `heads` buffer, because a request has only one head. */
static void begin_exchange(struct http2_server_request *request, struct slice text)
{
    struct http2_server *server = server_of(request);
    struct http_head *head = &request->exchange.request;
    int status = http_parse_request(text, head);

    if (status == 0 && head->upgrade.size > 0)
        status = begin_websocket(request);
    if (status == 0) {
        head->chunked =
            !request->stream.head_ends_stream && !head->has_length && !request->is_websocket;
        server->callbacks->request(server->owner, &request->exchange);
        return;
    }
    memset(head, 0, sizeof(*head));
    server->callbacks->bad_request(server->owner, &request->exchange, status);
    nghttp2_submit_goaway(server->session.nghttp2, NGHTTP2_FLAG_NONE, request->stream.id,
                          NGHTTP2_NO_ERROR, NULL, 0);
}

/*
 * Ends a WebSocket's empty request. Returns whether the stream's data may be taken now: as frames
 * after a switch, or to be discarded after a refusal.
 */
static bool finish_upgrade(struct http2_server_request *request)
{
    const struct responder *responder = request->exchange.responder;

    if (!request->upgrade_ended && !request->stream.paused) {
        request->upgrade_ended = true;
        if (responder && responder->body_end && !request->finished)
            responder->body_end(request->exchange.state, NULL);
    }
    return request->upgrade_ended && (request->has_switched || request->finished);
}

static void deliver_body(struct http2_server_request *request)
{
    const struct responder *responder = request->exchange.responder;
    struct http2_stream *stream = &request->stream;
    struct slice data, trailer_text = buffer_slice(&stream->input_trailers);
    struct http_fields trailers;

    if (request->is_websocket && !finish_upgrade(request))
        return;
    while (!stream->closed && http2_take_data(stream, &data))
        if (responder && responder->body && !request->finished)
            responder->body(request->exchange.state, data);
    if (!stream->input_ended || stream->paused || stream->closed || request->body_ended)
        return;
    request->body_ended = true;
    if (trailer_text.size > 0 && http_parse_trailers(trailer_text, &trailers) < 0)
        stream->session->failure = -EBADMSG;
    else if (responder && responder->body_end && !request->finished)
        responder->body_end(request->exchange.state, trailer_text.size > 0 ? &trailers : NULL);
}

/* A stream that is reset right after it opens ("rapid reset") never reaches the owner. */
static void process_stream(struct http2_stream *stream)
{
    struct http2_server_request *request =
        CONTAINER_OF(stream, struct http2_server_request, stream);
    struct slice text;

    if (stream->closed) {
        destroy_request(request);
        return;
    }
    if (http2_take_head(stream, &text))
        begin_exchange(request, text);
    deliver_body(request);

    const struct responder *responder = request->exchange.responder;
    if (http2_take_drained(stream) && responder && responder->drained && !request->finished &&
        !stream->closed)
        responder->drained(request->exchange.state);
}

static void on_session_end(struct http2_session *session, int cause)
{
    struct http2_server *server = CONTAINER_OF(session, struct http2_server, session);

    server->failure = cause;
    server->callbacks->ended(server->owner, cause == 0 || session->failure < 0 ? HTTP_ENDED_CLOSE
                                                                               : HTTP_ENDED_ABORT);
}

int http2_server_start(struct http2_server *server, struct stream *stream, struct slice read_ahead,
                       const struct http_server_callbacks *calls, void *owner)
{
    static const struct http2_callbacks session_callbacks = {
        .accept = accept_stream,
        .process_stream = process_stream,
        .ended = on_session_end,
    };

    *server = (struct http2_server){.callbacks = calls, .owner = owner};

    const int status = http2_session_start(&server->session, stream, &session_callbacks);
    if (status == 0 && read_ahead.size > 0)
        http2_session_receive(&server->session, read_ahead);
    return status;
}

void http2_server_stop(struct http2_server *server)
{
    server->session.in_event_handler = true;
    LIST_EACH(link, &server->session.streams)
        destroy_request(request_of(http2_server_exchange(link)));
    http2_session_stop(&server->session);
}

void http2_server_go_away(struct http2_server *server)
{
    nghttp2_session *nghttp2 = server->session.nghttp2;

    if (server->is_going_away)
        nghttp2_submit_goaway(nghttp2, NGHTTP2_FLAG_NONE,
                              nghttp2_session_get_last_proc_stream_id(nghttp2), NGHTTP2_NO_ERROR,
                              NULL, 0);
    else
        nghttp2_submit_shutdown_notice(nghttp2);
    server->is_going_away = true;
    watch_wake(&server->session.connection->watch);
}
