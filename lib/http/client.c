/* HTTP/1.1: one fetch at a time. As in the server, all work happens in pump(). */
#include "lib/http/client.h"

#include <errno.h>

#include "lib/http/body.h"

#define READ_SIZE (64 * KIB)
#define OUTPUT_PAUSE (64 * KIB)
#define OUTPUT_MAX MIB

enum {
    /* What the steps return besides 0, for a connection that goes on, and a failure. */
    CLOSED = 1,
};

struct client1 {
    struct http_client client;
    struct stream *stream;
    struct buffer input, output;
    bool pumping, has_served;
    int ending;

    struct fetch *fetch;
    struct fetch_progress {
        struct slice method, upgrade; /* as far as they bear on the response */
        size_t scanned;
        uint64_t unsent; /* of a body with a length */
        unsigned interim_responses;
        struct http_body body;
        bool chunked, request_ended, awaits_drain, paused;
        bool end_is_late;  /* the protocol was switched before finish() came for the request */
        bool cannot_write; /* the server has stopped reading, but may still answer */
        bool has_heard, has_head, keeps_alive, switched;
    } now;
};

static struct client1 *touch(const struct fetch *fetch)
{
    struct client1 *own = CONTAINER_OF(fetch->client, struct client1, client);

    if (!own->pumping)
        watch_wake(&own->stream->watch);
    return own;
}

static struct fetch *take_fetch(struct client1 *own)
{
    struct fetch *fetch = own->fetch;

    if (fetch)
        fetch->client = NULL;
    own->fetch = NULL;
    own->client.fetch_count = 0;
    return fetch;
}

static bool has_room(const struct http_client *client)
{
    return client->fetch_count == 0 && CONTAINER_OF(client, struct client1, client)->ending == 0;
}

static int start(struct http_client *client, struct fetch *fetch, const struct http_head *request)
{
    struct client1 *own = CONTAINER_OF(client, struct client1, client);

    *fetch = (struct fetch){fetch->calls, fetch->is_sensitive, client, NULL};
    touch(fetch)->fetch = fetch;
    client->fetch_count = 1;
    own->input.sensitive = own->output.sensitive = fetch->is_sensitive;
    own->now = (struct fetch_progress){
        .method = slice_is(request->method, "HEAD") ? SLICE("HEAD") : SLICE("GET"),
        .upgrade = slice_is_nocase(request->upgrade, "websocket") ? SLICE("websocket") : SLICE(""),
        .chunked = request->chunked,
        .unsent = request->length,
    };
    http_write_request(request, &own->output);
    return 0;
}

static bool send_data(struct fetch *fetch, struct slice data)
{
    struct client1 *own = touch(fetch);

    if (own->now.chunked)
        http_write_chunk(data, &own->output);
    else
        buffer_add(&own->output, data);
    own->now.unsent -= MIN(own->now.unsent, data.size);
    own->now.awaits_drain |= buffer_size(&own->output) >= OUTPUT_PAUSE;
    return !own->now.awaits_drain;
}

static void finish(struct fetch *fetch, const struct http_fields *trailers)
{
    struct client1 *own = touch(fetch);

    if (own->now.chunked)
        http_write_last_chunk(trailers, &own->output);
    own->now.request_ended = !own->now.end_is_late;
    own->now.end_is_late = false;
}

static void set_paused(struct fetch *fetch, bool paused)
{
    if (CONTAINER_OF(fetch->client, struct client1, client)->now.paused != paused)
        touch(fetch)->now.paused = paused;
}

static void cancel(struct fetch *fetch)
{
    struct client1 *own = touch(fetch);

    take_fetch(own);
    own->ending = -ECANCELED;
}

static void destroy(struct http_client *client)
{
    struct client1 *own = CONTAINER_OF(client, struct client1, client);

    take_fetch(own);
    buffer_free(&own->input);
    buffer_free(&own->output);
    free(own);
}

/* A quick server's answer can come between a request's last byte and the call of finish(). */
static bool is_request_whole(const struct fetch_progress *now)
{
    return now->request_ended || (!now->chunked && now->unsent == 0);
}

static void end_fetch(struct client1 *own, struct http_fields *trailers, bool is_clean)
{
    const struct fetch_progress *now = &own->now;
    struct fetch *fetch = take_fetch(own);

    own->has_served = true;
    if (!is_clean || !now->keeps_alive || !is_request_whole(now) || now->cannot_write ||
        buffer_size(&own->output) > 0)
        own->ending = CLOSED;
    fetch->calls->end(fetch, trailers);
}

/* Each of these two returns false when it can go no further with what has been read. */
static bool take_head(struct client1 *own)
{
    struct fetch_progress *now = &own->now;
    struct slice input = buffer_slice(&own->input);
    struct http_head response;
    int size = http_head_size(input, &now->scanned);

    if (size == -EAGAIN)
        return false;
    if (size < 0 || http_parse_response(slice_head(input, (size_t)size), &response) < 0 ||
        (response.status < 200 && ++now->interim_responses > HTTP_INTERIM_RESPONSES_MAX) ||
        (response.status == 101 &&
         (now->upgrade.size == 0 || !slice_equal_nocase(response.upgrade, now->upgrade) ||
          !is_request_whole(now)))) {
        own->ending = -EBADMSG;
        return false;
    }
    buffer_consume(&own->input, (size_t)size);
    now->scanned = 0;
    now->switched = response.status == 101;
    now->has_head = response.status >= 200 || now->switched;
    now->body = now->switched ? (struct http_body){.state = BODY_UNTIL_CLOSE}
                              : http_body_of_response(&response, now->method);
    now->keeps_alive = response.keep_alive;
    if (now->switched) {
        now->end_is_late = !now->request_ended;
        now->chunked = now->request_ended = false;
    }
    own->fetch->calls->head(own->fetch, &response);
    return true;
}

static bool take_body(struct client1 *own)
{
    struct slice input = buffer_slice(&own->input), rest = input, data = {0};
    struct http_fields trailers;
    int piece = http_body_next(&own->now.body, &rest, &data);

    if (piece < 0 ||
        (piece == HTTP_PIECE_END && data.size > 0 && http_parse_trailers(data, &trailers) < 0))
        own->ending = -EBADMSG;
    else if (piece == HTTP_PIECE_END)
        end_fetch(own, data.size > 0 ? &trailers : NULL, rest.size == 0);
    else if (piece == HTTP_PIECE_DATA)
        own->fetch->calls->data(own->fetch, data);
    buffer_consume(&own->input, input.size - rest.size);
    return piece == HTTP_PIECE_DATA;
}

static void read_response(struct client1 *own)
{
    ssize_t got = stream_read(own->stream, &own->input, READ_SIZE);

    if (got == -EAGAIN)
        return;
    if (!own->fetch) /* it has closed, or says something unasked */
        own->ending = CLOSED;
    else if (got == 0 && own->now.has_head && http_body_ends_at_close(&own->now.body))
        end_fetch(own, NULL, false);
    else if (got <= 0)
        own->ending = got == -EDQUOT                           ? -EDQUOT
                      : own->has_served && !own->now.has_heard ? -ESTALE
                                                               : -ECONNRESET;
    own->now.has_heard = true;
    while (own->ending == 0 && own->fetch && (own->now.has_head ? take_body(own) : take_head(own)))
        continue;
}

static void write_request(struct client1 *own)
{
    struct fetch_progress *now = &own->now;
    int status = now->cannot_write ? -EPIPE : stream_flush(own->stream, &own->output);

    if (status == -EAGAIN)
        return;
    if (status == -EDQUOT || status == -ENOBUFS)
        own->ending = status;
    now->cannot_write = status < 0;
    buffer_free(&own->output);
    if (now->switched && now->request_ended && !now->cannot_write) {
        stream_finish(own->stream);
        now->cannot_write = true;
    }
    if (now->awaits_drain) {
        now->awaits_drain = false;
        own->fetch->calls->drained(own->fetch);
    }
}

static void pump(void *owner, unsigned ready)
{
    struct client1 *own = owner;

    own->pumping = true;
    if (own->ending == 0 && own->fetch)
        write_request(own);
    if (own->ending == 0 && (ready & WATCH_READ) && !(own->fetch && own->now.paused))
        read_response(own);
    own->pumping = false;
    if (own->ending != 0) {
        struct fetch *fetch = take_fetch(own);
        if (fetch)
            fetch->calls->fail(fetch, own->ending);
        own->client.ended(own->client.owner, MIN(own->ending, 0));
        return;
    }
    if (buffer_size(&own->input) == 0)
        buffer_free(&own->input);
    stream_want(own->stream, (own->fetch && own->now.paused ? 0 : WATCH_READ) |
                                 (buffer_size(&own->output) > 0 ? WATCH_WRITE : 0));
}

struct http_client *http1_client_new(struct stream *stream, client_end_handler *ended, void *owner)
{
    static const struct client_kind kind = {has_room,   start,  send_data, finish,
                                            set_paused, cancel, destroy};
    struct client1 *own = malloc(sizeof(*own));

    if (!own)
        return NULL;
    *own = (struct client1){{&kind, ended, owner, 0},
                            stream,
                            BUFFER_UP_TO(HTTP_HEAD_MAX + READ_SIZE),
                            .output = BUFFER_UP_TO(OUTPUT_MAX)};
    stream_hand_over(stream, pump, own);
    stream_want(stream, WATCH_READ);
    return &own->client;
}
