/*
 * An exchange is one request and its response, on the server side. It separates the connection
 * (HTTP/1.1 or HTTP/2), which owns it, from the responder that produces the response. The functions
 * here never invoke a callback directly: callbacks run later, from the event loop.
 */
#pragma once

#include "lib/http/head.h"

struct exchange;

/* A responder's callbacks. Each may be NULL. Without `body`, the request body is discarded. */
struct responder {
    void (*body)(void *state, struct slice data);
    void (*body_end)(void *state, const struct http_fields *trailers); /* `trailers` may be NULL */
    void (*drained)(void *state); /* all the queued response data has been written */
    void (*release)(void *state); /* the last callback, whether or not the response finished */
};

/* The implementation of the functions below for one HTTP version. */
struct exchange_ops {
    void (*respond)(struct exchange *exchange, const struct http_head *response);
    bool (*send)(struct exchange *exchange, struct slice data);
    void (*send_file)(struct exchange *exchange, int file, uint64_t offset, uint64_t size);
    void (*finish)(struct exchange *exchange, const struct http_fields *trailers);
    void (*abort)(struct exchange *exchange);
    void (*pause)(struct exchange *exchange, bool paused);
    void (*hijack)(struct exchange *exchange);
};

struct exchange {
    const struct exchange_ops *ops;
    const struct responder *responder;
    void *state;
    bool responded;   /* the final response head has been sent */
    bool needs_http1; /* set before an abort: tells an HTTP/2 client to ask again in HTTP/1.1 */
    struct http_head request;
};

static inline void exchange_set_responder(struct exchange *exchange,
                                          const struct responder *responder, void *state)
{
    exchange->responder = responder;
    exchange->state = state;
}

/*
 * Sends a response head: any number of 1xx heads, then the final one. The connection chooses the
 * framing. After a 101, unless the connection is hijacked, all further input from the client is
 * delivered as a second request body.
 */
static inline void exchange_respond(struct exchange *exchange, const struct http_head *response)
{
    exchange->ops->respond(exchange, response);
}

/* Always queues all the data. If it returns false, wait for `drained` before sending more. */
static inline bool exchange_send(struct exchange *exchange, struct slice data)
{
    return exchange->ops->send(exchange, data);
}

/*
 * Sends part of a file, in a response that has a length. Keep the file open, and send nothing else,
 * until `drained`.
 */
static inline void exchange_send_file(struct exchange *exchange, int file, uint64_t offset,
                                      uint64_t size)
{
    exchange->ops->send_file(exchange, file, offset, size);
}

static inline void exchange_finish(struct exchange *exchange, const struct http_fields *trailers)
{
    exchange->ops->finish(exchange, trailers);
}

/* Ends the exchange in a way that shows the client that the response is incomplete. */
static inline void exchange_abort(struct exchange *exchange)
{
    exchange->ops->abort(exchange);
}

/* Pauses or resumes delivery of the request body. */
static inline void exchange_pause(struct exchange *exchange, bool paused)
{
    exchange->ops->pause(exchange, paused);
}

/*
 * Use this instead of exchange_finish() to leave HTTP. Once the queued output is written, the
 * stream goes back to the server's owner.
 */
static inline void exchange_hijack(struct exchange *exchange)
{
    exchange->ops->hijack(exchange);
}

/* Sends a complete response. Sets the length in `response`. */
static inline void exchange_reply(struct exchange *exchange, struct http_head *response,
                                  struct slice body)
{
    response->has_length = true;
    response->length = body.size;
    exchange_respond(exchange, response);
    exchange_send(exchange, body);
    exchange_finish(exchange, NULL);
}
