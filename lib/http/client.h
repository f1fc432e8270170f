/*
 * The client's side of a connection, in either version of HTTP. A fetch is one request and its
 * response. No call here calls back: callbacks come later, from the loop.
 */
#pragma once

#include "lib/http/head.h"
#include "lib/net/stream.h"

enum {
    HTTP_INTERIM_RESPONSES_MAX = 16
};

struct fetch;
struct http_client;

struct fetch_calls {
    /* Any 1xx heads, then the final one. After a 101, both bodies are the new protocol. */
    void (*head)(struct fetch *request, struct http_head *response);
    void (*data)(struct fetch *request, struct slice data);
    void (*drained)(struct fetch *request); /* all that was sent has been written */
    /* One of these two is the last call, and the fetch is over before it. */
    void (*end)(struct fetch *request, struct http_fields *trailers); /* which may be NULL */
    /*
     * -EBADMSG for a response that is not valid. -ESTALE if a kept connection closed just as the
     * request went out, and -EAGAIN if the server says that it never looked at it.
     */
    void (*fail)(struct fetch *request, int cause);
};

struct fetch {
    const struct fetch_calls *calls;
    bool is_sensitive;          /* what it passes through is wiped, and never compressed */
    struct http_client *client; /* NULL unless it is under way */
    void *state;
};

/* What one version of HTTP does for the calls below. */
struct http_client_ops {
    bool (*has_room)(const struct http_client *client);
    int (*start)(struct http_client *client, struct fetch *request, const struct http_head *head);
    bool (*send)(struct fetch *request, struct slice data);
    void (*finish)(struct fetch *request, const struct http_fields *trailers);
    void (*pause)(struct fetch *request, bool paused);
    void (*cancel)(struct fetch *request);
    void (*destroy)(struct http_client *client);
};

/* The last call, after every fetch is over. `cause` is 0 for a clean end. The owner destroys it. */
typedef void http_client_end_handler(void *owner, int cause);

struct http_client {
    const struct http_client_ops *ops;
    http_client_end_handler *ended;
    void *owner;
    size_t fetch_count;
};

/* Each borrows the stream, and takes over its events. NULL if there is no memory. */
struct http_client *http1_client_new(struct stream *stream, http_client_end_handler *ended,
                                     void *owner);
/* A stream's window grows while it is drained fast, by bytes borrowed from `*window_budget`. */
struct http_client *http2_client_new(struct stream *stream, size_t *window_budget,
                                     http_client_end_handler *ended, void *owner);

static inline bool http_client_has_room(const struct http_client *client)
{
    return client->ops->has_room(client);
}

/* Its fetches are over too, with no call. */
static inline void http_client_destroy(struct http_client *client)
{
    if (client)
        client->ops->destroy(client);
}

/* The client must have room. A request with no body is finished like any other. */
MUST_CHECK static inline int fetch_start(struct fetch *request, struct http_client *client,
                                         const struct http_head *head)
{
    return client->ops->start(client, request, head);
}

/* These four do nothing to a fetch that is over. This one always takes the data, and with false
 * asks for no more until `drained`. */
static inline bool fetch_send(struct fetch *request, struct slice data)
{
    return !request->client || request->client->ops->send(request, data);
}

static inline void fetch_finish(struct fetch *request, const struct http_fields *trailers)
{
    if (request->client)
        request->client->ops->finish(request, trailers);
}

/* Holds the response's body back, or lets it flow again. */
static inline void fetch_pause(struct fetch *request, bool paused)
{
    if (request->client)
        request->client->ops->pause(request, paused);
}

static inline void fetch_cancel(struct fetch *request)
{
    if (request->client)
        request->client->ops->cancel(request);
}
