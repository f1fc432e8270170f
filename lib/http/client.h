/*
 * An HTTP client connection, with one interface for HTTP/1.1 and HTTP/2. The functions here never
 * invoke a callback directly: callbacks run later, from the event loop.
 */
#pragma once

#include "lib/http/head.h"
#include "lib/net/stream.h"

enum {
    HTTP_INTERIM_RESPONSES_MAX = 16
};

struct http_client_request;
struct http_client;

struct http_response_callbacks {
    /*
     * Called for each 1xx head, then the final one. After a 101, the data in both directions
     * belongs to the new protocol.
     */
    void (*head)(struct http_client_request *request, struct http_head *response);
    void (*data)(struct http_client_request *request, struct slice data);
    void (*drained)(
        struct http_client_request *request); /* All the queued request data has been written. */
    /* The last callback is `end` or `fail`. The request is already detached from its client. */
    void (*end)(struct http_client_request *request,
                struct http_fields *trailers); /* `trailers` may be NULL */
    /*
     * `cause` is -EBADMSG for an invalid response, -ESTALE if a reused connection closed just as
     * the request was sent, -EAGAIN if the server refused the stream without processing it,
     * -EPROTONOSUPPORT if it wants the request again in HTTP/1.1, or another negative errno.
     */
    void (*fail)(struct http_client_request *request, int cause);
};

/* One request and its response. The caller owns it, and sets the first two members. */
struct http_client_request {
    const struct http_response_callbacks *callbacks;
    bool is_sensitive;          /* wipe its buffers, and never compress its headers */
    struct http_client *client; /* NULL unless the request is in progress */
    void *state;
};

/* The implementation of the functions below for one HTTP version. */
struct http_client_ops {
    bool (*has_room)(const struct http_client *client);
    int (*start)(struct http_client *client, struct http_client_request *request,
                 const struct http_head *head);
    bool (*send)(struct http_client_request *request, struct slice data);
    void (*finish)(struct http_client_request *request, const struct http_fields *trailers);
    void (*pause)(struct http_client_request *request, bool paused);
    void (*cancel)(struct http_client_request *request);
    void (*destroy)(struct http_client *client);
};

/*
 * The connection's last callback, made after all its requests have ended. `cause` is 0 for a clean
 * close. The owner must then destroy the client.
 */
typedef void http_client_end_handler(void *owner, int cause);

struct http_client {
    const struct http_client_ops *ops;
    http_client_end_handler *ended;
    void *owner;
    size_t request_count;
};

/* Both constructors borrow the stream and replace its event handler. NULL means out of memory. */
struct http_client *http1_client_new(struct stream *stream, http_client_end_handler *ended,
                                     void *owner);
/* The flow-control window of a fast download grows, with bytes borrowed from `*window_budget`. */
struct http_client *http2_client_new(struct stream *stream, size_t *window_budget,
                                     http_client_end_handler *ended, void *owner);

/* Whether the connection can start another request now. */
static inline bool http_client_can_start_request(const struct http_client *client)
{
    return client->ops->has_room(client);
}

/* Also ends the requests in progress, without callbacks. Accepts NULL. */
static inline void http_client_destroy(struct http_client *client)
{
    if (client)
        client->ops->destroy(client);
}

/*
 * Requires http_client_can_start_request(). The caller must finish the request even if it has no
 * body.
 */
MUST_CHECK static inline int http_client_request_start(struct http_client_request *request,
                                                       struct http_client *client,
                                                       const struct http_head *head)
{
    return client->ops->start(client, request, head);
}

/*
 * This function and the three below do nothing once the request has ended.
 *
 * Always queues all the data. If it returns false, wait for `drained` before sending more.
 */
static inline bool http_client_request_send(struct http_client_request *request, struct slice data)
{
    return !request->client || request->client->ops->send(request, data);
}

static inline void http_client_request_finish(struct http_client_request *request,
                                              const struct http_fields *trailers)
{
    if (request->client)
        request->client->ops->finish(request, trailers);
}

/* Pauses or resumes delivery of the response body. */
static inline void http_client_request_pause(struct http_client_request *request, bool paused)
{
    if (request->client)
        request->client->ops->pause(request, paused);
}

static inline void http_client_request_cancel(struct http_client_request *request)
{
    if (request->client)
        request->client->ops->cancel(request);
}
