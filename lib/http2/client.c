/* The HTTP/2 implementation of lib/http/client.h. */
#include "lib/http/client.h"

#include <errno.h>

#include "lib/http2/session.h"

#define WINDOW_MAX (8 * MIB)

struct http2_client {
    struct http_client client;
    struct http2_session session;
    size_t *window_budget;
    bool was_used, has_ended;
};

struct http2_client_stream {
    struct http2_stream stream;
    struct http_client_request *request; /* NULL once the request has ended */
    bool has_body;
    unsigned head_count;
    size_t window, consumed; /* `consumed` restarts when the window grows or the reader lags */
};

static struct http2_client *client_of(const struct http2_client_stream *client_stream)
{
    return CONTAINER_OF(client_stream->stream.session, struct http2_client, session);
}

static struct http_client_request *detach_request(struct http2_client_stream *client_stream)
{
    struct http_client_request *request = client_stream->request;

    if (request) {
        request->client = NULL;
        client_of(client_stream)->client.request_count--;
    }
    client_stream->request = NULL;
    return request;
}

static void destroy_stream(struct http2_client_stream *client_stream)
{
    detach_request(client_stream);
    *client_of(client_stream)->window_budget += client_stream->window - HTTP2_INITIAL_WINDOW;
    http2_remove_stream(&client_stream->stream);
    free(client_stream);
}

static bool has_room(const struct http_client *client)
{
    const struct http2_client *http2 = CONTAINER_OF(client, struct http2_client, client);

    return !http2->has_ended && http2->session.failure == 0 &&
           nghttp2_session_check_request_allowed(http2->session.nghttp2) &&
           client->request_count <
               nghttp2_session_get_remote_settings(http2->session.nghttp2,
                                                   NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS);
}

static int start_request(struct http_client *client, struct http_client_request *request,
                         const struct http_head *head)
{
    struct http2_client *http2 = CONTAINER_OF(client, struct http2_client, client);
    struct http2_client_stream *client_stream = calloc(1, sizeof(*client_stream));

    if (!client_stream)
        return -ENOMEM;
    http2_add_stream(&http2->session, &client_stream->stream, -1);
    client_stream->window = HTTP2_INITIAL_WINDOW;
    client_stream->has_body = head->chunked || head->length > 0;
    client_stream->stream.is_sensitive = client_stream->stream.heads.sensitive =
        client_stream->stream.input.sensitive = client_stream->stream.input_trailers.sensitive =
            request->is_sensitive;
    http2->session.output.sensitive |= request->is_sensitive;
    if (http2_send_head(&client_stream->stream, head, client_stream->has_body) < 0) {
        destroy_stream(client_stream);
        return -ENOMEM;
    }
    *request = (struct http_client_request){request->callbacks, request->is_sensitive, client,
                                            client_stream};
    client_stream->request = request;
    client->request_count++;
    return 0;
}

static struct http2_stream *stream_of(const struct http_client_request *request)
{
    return &((struct http2_client_stream *)request->state)->stream;
}

static bool send_data(struct http_client_request *request, struct slice data)
{
    return stream_of(request)->closed || http2_send_data(stream_of(request), data);
}

static void finish_request(struct http_client_request *request, const struct http_fields *trailers)
{
    http2_send_end(stream_of(request), trailers);
}

static void set_paused(struct http_client_request *request, bool paused)
{
    stream_of(request)->paused = paused;
    if (!paused)
        http2_schedule_stream(stream_of(request));
}

static void cancel_request(struct http_client_request *request)
{
    http2_reset_stream(stream_of(request), NGHTTP2_CANCEL);
    detach_request(request->state);
}

static void destroy_client(struct http_client *client)
{
    struct http2_client *http2 = CONTAINER_OF(client, struct http2_client, client);

    LIST_EACH(link, &http2->session.streams)
        destroy_stream(CONTAINER_OF(link, struct http2_client_stream, stream.link));
    http2_session_stop(&http2->session);
    free(http2);
}

static void fail_request(struct http2_client_stream *client_stream, int cause)
{
    struct http_client_request *request = detach_request(client_stream);

    http2_reset_stream(&client_stream->stream, NGHTTP2_CANCEL);
    if (request)
        request->callbacks->fail(request, cause);
}

static void deliver_heads(struct http2_client_stream *client_stream)
{
    struct http_head response;

    for (struct slice text;
         client_stream->request && http2_take_head(&client_stream->stream, &text);) {
        if (http_parse_response(text, &response) < 0 || response.status == 101 ||
            (++client_stream->head_count > HTTP_INTERIM_RESPONSES_MAX && response.status < 200)) {
            fail_request(client_stream, -EBADMSG);
            return;
        }
        response.phrase = slice_of(http_status_phrase(response.status));
        response.ends_stream = response.status >= 200 && client_stream->stream.head_ends_stream;
        client_stream->request->callbacks->head(client_stream->request, &response);
    }
}

/*
 * Doubles the flow-control window each time the reader has kept up for a whole window. A small
 * window is slow on a high-latency path, but a large one costs memory if the reader stalls.
 */
static void grow_window(struct http2_client_stream *client_stream, size_t consumed)
{
    size_t *budget = client_of(client_stream)->window_budget;

    client_stream->consumed = buffer_size(&client_stream->stream.input) > client_stream->window / 2
                                  ? 0
                                  : client_stream->consumed + consumed;
    if (client_stream->consumed < client_stream->window || client_stream->window >= WINDOW_MAX ||
        *budget < client_stream->window)
        return;
    *budget -= client_stream->window;
    client_stream->window *= 2;
    client_stream->consumed = 0;
    nghttp2_session_set_local_window_size(client_stream->stream.session->nghttp2, NGHTTP2_FLAG_NONE,
                                          client_stream->stream.id, (int32_t)client_stream->window);
}

static void complete_request(struct http2_client_stream *client_stream)
{
    struct slice text = buffer_slice(&client_stream->stream.input_trailers);
    struct http_fields trailers;

    if (text.size > 0 && http_parse_trailers(text, &trailers) < 0) {
        fail_request(client_stream, -EBADMSG);
        return;
    }

    struct http_client_request *request = detach_request(client_stream);
    client_of(client_stream)->was_used = true;
    /* If the stream is still open, the response ended before the request did: cancel the rest. */
    http2_reset_stream(&client_stream->stream, NGHTTP2_CANCEL);
    request->callbacks->end(request, text.size > 0 ? &trailers : NULL);
}

static int cause_of_reset(uint32_t code)
{
    if (code == NGHTTP2_HTTP_1_1_REQUIRED)
        return -EPROTONOSUPPORT;
    return code == NGHTTP2_REFUSED_STREAM ? -EAGAIN : -ECONNRESET;
}

static void process_stream(struct http2_stream *stream)
{
    struct http2_client_stream *client_stream =
        CONTAINER_OF(stream, struct http2_client_stream, stream);
    struct slice data;

    deliver_heads(client_stream);
    while (client_stream->request && http2_take_data(stream, &data)) {
        grow_window(client_stream, data.size);
        client_stream->request->callbacks->data(client_stream->request, data);
    }
    if (client_stream->request && http2_take_drained(stream))
        client_stream->request->callbacks->drained(client_stream->request);
    if (client_stream->request && buffer_size(&stream->input) == 0 && stream->input_ended)
        complete_request(client_stream);
    else if (client_stream->request && buffer_size(&stream->input) == 0 && stream->closed)
        fail_request(client_stream, cause_of_reset(stream->error_code));
    if (!client_stream->request)
        destroy_stream(client_stream);
}

/* Delivers all buffered response data, even to a paused reader, and fails unfinished requests. */
static void on_session_end(struct http2_session *session, int cause)
{
    struct http2_client *http2 = CONTAINER_OF(session, struct http2_client, session);
    const bool was_used = http2->was_used;
    struct slice data;

    http2->has_ended = session->in_event_handler = true;
    LIST_EACH(link, &session->streams) {
        struct http2_client_stream *client_stream =
            CONTAINER_OF(link, struct http2_client_stream, stream.link);
        deliver_heads(client_stream);
        for (client_stream->stream.paused = false;
             client_stream->request && http2_take_data(&client_stream->stream, &data);
             client_stream->stream.paused = false)
            client_stream->request->callbacks->data(client_stream->request, data);
        if (client_stream->request && client_stream->stream.input_ended)
            complete_request(client_stream);
        else if (cause == -EDQUOT || session->failure < 0)
            fail_request(client_stream, cause == -EDQUOT ? cause : -EBADMSG);
        else
            fail_request(client_stream,
                         was_used && client_stream->head_count == 0 ? -ESTALE : -ECONNRESET);
    }
    http2->client.ended(http2->client.owner, cause);
}

struct http_client *http2_client_new(struct stream *stream, size_t *window_budget,
                                     http_client_end_handler *ended, void *owner)
{
    static const struct http_client_ops ops = {
        .has_room = has_room,
        .start = start_request,
        .send = send_data,
        .finish = finish_request,
        .pause = set_paused,
        .cancel = cancel_request,
        .destroy = destroy_client,
    };
    static const struct http2_callbacks callbacks = {
        .process_stream = process_stream,
        .ended = on_session_end,
    };
    struct http2_client *http2 = calloc(1, sizeof(*http2));

    if (!http2)
        return NULL;
    http2->client = (struct http_client){&ops, ended, owner, 0};
    http2->window_budget = window_budget;
    if (http2_session_start(&http2->session, stream, &callbacks) == 0)
        return &http2->client;
    destroy_client(&http2->client);
    return NULL;
}
