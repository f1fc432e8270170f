#include "lib/http2/server.h"

#include <errno.h>

struct http2_server_request {
    struct http2_stream stream;
    struct exchange exchange;
    bool body_ended, sends_body, finished;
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
    http2_reset_stream(&request_of(exchange)->stream, NGHTTP2_INTERNAL_ERROR);
}

static void send_head(struct exchange *exchange, const struct http_head *response)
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
    struct http2_server_request *request = calloc(1, sizeof(*request));

    if (!request)
        return NULL;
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

/* `text` stays valid in the stream's `heads` buffer, because a request has only one head. */
static void begin_exchange(struct http2_server_request *request, struct slice text)
{
    struct http2_server *server = server_of(request);
    struct http_head *head = &request->exchange.request;
    int status = http_parse_request(text, head);

    if (status == 0) {
        /* An HTTP/1.1 origin can receive trailers only after a chunked body, so drop the length. */
        head->has_length &=
            request->stream.head_ends_stream || !http_field_find(&head->fields, "Trailer").data;
        head->chunked = !request->stream.head_ends_stream && !head->has_length;
        server->callbacks->request(server->owner, &request->exchange);
        return;
    }
    memset(head, 0, sizeof(*head));
    server->callbacks->bad_request(server->owner, &request->exchange, status);
    nghttp2_submit_goaway(server->session.nghttp2, NGHTTP2_FLAG_NONE, request->stream.id,
                          NGHTTP2_NO_ERROR, NULL, 0);
}

static void deliver_body(struct http2_server_request *request)
{
    const struct responder *responder = request->exchange.responder;
    struct http2_stream *stream = &request->stream;
    struct slice data, trailer_text = buffer_slice(&stream->input_trailers);
    struct http_fields trailers;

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

int http2_server_start(struct http2_server *server, struct stream *stream,
                       const struct http_server_callbacks *calls, void *owner)
{
    static const struct http2_callbacks session_callbacks = {
        .accept = accept_stream,
        .process_stream = process_stream,
        .ended = on_session_end,
    };

    *server = (struct http2_server){.callbacks = calls, .owner = owner};
    return http2_session_start(&server->session, stream, &session_callbacks);
}

void http2_server_stop(struct http2_server *server)
{
    server->session.in_event_handler = true;
    LIST_EACH(link, &server->session.streams)
        destroy_request(request_of(http2_server_exchange(link)));
    http2_session_stop(&server->session);
}
