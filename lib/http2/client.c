/* HTTP/2 behind lib/http/client.h. */
#include "lib/http/client.h"

#include <errno.h>

#include "lib/http2/session.h"

#define WINDOW_MAX (8 * MIB)

struct client2 {
    struct http_client client;
    struct http2 session;
    size_t *window_budget;
    bool has_served, has_ended;
};

struct request {
    struct http2_stream stream;
    struct fetch *fetch; /* NULL once that is over */
    bool has_body;
    unsigned heads;
    size_t window, taken; /* since the window last grew, or the reader paused */
};

static struct client2 *client_of(const struct request *request)
{
    return CONTAINER_OF(request->stream.session, struct client2, session);
}

static struct fetch *take_fetch(struct request *request)
{
    struct fetch *fetch = request->fetch;

    if (fetch) {
        fetch->client = NULL;
        client_of(request)->client.fetch_count--;
    }
    request->fetch = NULL;
    return fetch;
}

static void remove_request(struct request *request)
{
    take_fetch(request);
    *client_of(request)->window_budget += request->window - HTTP2_WINDOW;
    http2_remove_stream(&request->stream);
    free(request);
}

static bool has_room(const struct http_client *client)
{
    const struct client2 *own = CONTAINER_OF(client, struct client2, client);

    return !own->has_ended && own->session.failure == 0 &&
           nghttp2_session_check_request_allowed(own->session.inner) &&
           client->fetch_count < nghttp2_session_get_remote_settings(
                                     own->session.inner, NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS);
}

static int start(struct http_client *client, struct fetch *fetch, const struct http_head *head)
{
    struct client2 *own = CONTAINER_OF(client, struct client2, client);
    struct request *request = calloc(1, sizeof(*request));

    if (!request)
        return -ENOMEM;
    http2_add_stream(&own->session, &request->stream, -1);
    request->window = HTTP2_WINDOW;
    request->has_body = head->chunked || head->length > 0;
    request->stream.is_sensitive = request->stream.heads.sensitive =
        request->stream.input.sensitive = request->stream.input_trailers.sensitive =
            fetch->is_sensitive;
    own->session.output.sensitive |= fetch->is_sensitive;
    if (http2_send_head(&request->stream, head, request->has_body) < 0) {
        remove_request(request);
        return -ENOMEM;
    }
    *fetch = (struct fetch){fetch->calls, fetch->is_sensitive, client, request};
    request->fetch = fetch;
    client->fetch_count++;
    return 0;
}

static struct http2_stream *stream_of(const struct fetch *fetch)
{
    return &((struct request *)fetch->state)->stream;
}

static bool send_data(struct fetch *fetch, struct slice data)
{
    return stream_of(fetch)->closed || http2_send_data(stream_of(fetch), data);
}

static void finish(struct fetch *fetch, const struct http_fields *trailers)
{
    http2_send_end(stream_of(fetch), trailers);
}

static void set_paused(struct fetch *fetch, bool paused)
{
    stream_of(fetch)->paused = paused;
    if (!paused)
        http2_mark_due(stream_of(fetch));
}

static void cancel(struct fetch *fetch)
{
    http2_reset(stream_of(fetch), NGHTTP2_CANCEL);
    take_fetch(fetch->state);
}

static void destroy(struct http_client *client)
{
    struct client2 *own = CONTAINER_OF(client, struct client2, client);

    LIST_EACH(link, &own->session.streams)
        remove_request(CONTAINER_OF(link, struct request, stream.link));
    http2_stop(&own->session);
    free(own);
}

static void fail(struct request *request, int cause)
{
    struct fetch *fetch = take_fetch(request);

    http2_reset(&request->stream, NGHTTP2_CANCEL);
    if (fetch)
        fetch->calls->fail(fetch, cause);
}

static void take_heads(struct request *request)
{
    struct http_head response;

    for (struct slice text; request->fetch && http2_take_head(&request->stream, &text);) {
        if (http_parse_response(text, &response) < 0 || response.status == 101 ||
            (++request->heads > HTTP_INTERIM_RESPONSES_MAX && response.status < 200)) {
            fail(request, -EBADMSG);
            return;
        }
        response.phrase = slice_of(http_usual_phrase(response.status));
        response.ends_stream = response.status >= 200 && request->stream.head_ends_stream;
        request->fetch->calls->head(request->fetch, &response);
    }
}

/* Over a long distance a small window is slow, and a large one is memory if the reader stalls. */
static void widen_window(struct request *request, size_t taken)
{
    size_t *budget = client_of(request)->window_budget;

    request->taken =
        buffer_size(&request->stream.input) > request->window / 2 ? 0 : request->taken + taken;
    if (request->taken < request->window || request->window >= WINDOW_MAX ||
        *budget < request->window)
        return;
    *budget -= request->window;
    request->window *= 2;
    request->taken = 0;
    nghttp2_session_set_local_window_size(request->stream.session->inner, NGHTTP2_FLAG_NONE,
                                          request->stream.id, (int32_t)request->window);
}

static void end_fetch(struct request *request)
{
    struct slice text = buffer_slice(&request->stream.input_trailers);
    struct http_fields trailers;

    if (text.size > 0 && http_parse_trailers(text, &trailers) < 0) {
        fail(request, -EBADMSG);
        return;
    }

    struct fetch *fetch = take_fetch(request);
    client_of(request)->has_served = true;
    /* Unless it has closed, the request has no end yet. */
    http2_reset(&request->stream, NGHTTP2_CANCEL);
    fetch->calls->end(fetch, text.size > 0 ? &trailers : NULL);
}

static void advance(struct http2_stream *stream)
{
    struct request *request = CONTAINER_OF(stream, struct request, stream);
    struct slice data;

    take_heads(request);
    while (request->fetch && http2_take_data(stream, &data)) {
        widen_window(request, data.size);
        request->fetch->calls->data(request->fetch, data);
    }
    if (request->fetch && http2_take_drained(stream))
        request->fetch->calls->drained(request->fetch);
    if (request->fetch && buffer_size(&stream->input) == 0 && stream->input_ended)
        end_fetch(request);
    else if (request->fetch && buffer_size(&stream->input) == 0 && stream->closed)
        fail(request, stream->error_code == NGHTTP2_REFUSED_STREAM ? -EAGAIN : -ECONNRESET);
    if (!request->fetch)
        remove_request(request);
}

/* A response that has all come is handed on, whatever its reader has asked for. */
static void end(struct http2 *session, int cause)
{
    struct client2 *own = CONTAINER_OF(session, struct client2, session);
    const bool has_served = own->has_served;
    struct slice data;

    own->has_ended = session->pumping = true;
    LIST_EACH(link, &session->streams) {
        struct request *request = CONTAINER_OF(link, struct request, stream.link);
        take_heads(request);
        for (request->stream.paused = false;
             request->fetch && http2_take_data(&request->stream, &data);
             request->stream.paused = false)
            request->fetch->calls->data(request->fetch, data);
        if (request->fetch && request->stream.input_ended)
            end_fetch(request);
        else if (cause == -EDQUOT || session->failure < 0)
            fail(request, cause == -EDQUOT ? cause : -EBADMSG);
        else
            fail(request, has_served && request->heads == 0 ? -ESTALE : -ECONNRESET);
    }
    own->client.ended(own->client.owner, cause);
}

struct http_client *http2_client_new(struct stream *stream, size_t *window_budget,
                                     client_end_handler *ended, void *owner)
{
    static const struct client_kind kind = {has_room,   start,  send_data, finish,
                                            set_paused, cancel, destroy};
    static const struct http2_calls calls = {NULL, advance, end};
    struct client2 *own = calloc(1, sizeof(*own));

    if (!own)
        return NULL;
    own->client = (struct http_client){&kind, ended, owner, 0};
    own->window_budget = window_budget;
    if (http2_start(&own->session, stream, &calls) == 0)
        return &own->client;
    destroy(&own->client);
    return NULL;
}
