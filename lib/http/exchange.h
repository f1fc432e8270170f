/*
 * One request and its response, between the connection that carries them and whoever answers.
 * Neither knows what the other is. No call here calls back: callbacks come later, from the loop.
 */
#pragma once

#include "lib/http/head.h"

struct exchange;

/* What the answering side is told. Each may be NULL, and then a request's body is discarded. */
struct responder {
    void (*body)(void *state, struct slice data);
    void (*body_end)(void *state, const struct http_fields *trailers); /* which may be NULL */
    void (*drained)(void *state); /* all that it sent has been written */
    void (*release)(void *state); /* the exchange is over, finished or not; the last call */
};

/* What one version of HTTP does for the calls below. */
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
    struct http_head request;
    const struct exchange_ops *ops;
    const struct responder *responder;
    void *state;
    bool responded; /* the final head has been sent */
};

static inline void exchange_serve(struct exchange *exchange, const struct responder *responder,
                                  void *state)
{
    exchange->responder = responder;
    exchange->state = state;
}

/*
 * Any number of 1xx heads, then the final one. The carrier chooses the framing. After a 101, unless
 * the exchange is taken over, the request gets a second body: all that the client then says.
 */
static inline void exchange_respond(struct exchange *exchange, const struct http_head *response)
{
    exchange->ops->respond(exchange, response);
}

/* Always takes the data. False asks for no more until `drained`. */
static inline bool exchange_send(struct exchange *exchange, struct slice data)
{
    return exchange->ops->send(exchange, data);
}

/* For a response with a length. Borrows the file, and takes nothing more, until `drained`. */
static inline void exchange_send_file(struct exchange *exchange, int file, uint64_t offset,
                                      uint64_t size)
{
    exchange->ops->send_file(exchange, file, offset, size);
}

static inline void exchange_finish(struct exchange *exchange, const struct http_fields *trailers)
{
    exchange->ops->finish(exchange, trailers);
}

/* Ends the exchange so that the client can tell that the response is not whole. */
static inline void exchange_abort(struct exchange *exchange)
{
    exchange->ops->abort(exchange);
}

/* Holds the request's body back, or lets it flow again. */
static inline void exchange_pause(struct exchange *exchange, bool paused)
{
    exchange->ops->pause(exchange, paused);
}

/* In place of finishing: once what was sent is written, the stream stops being HTTP. */
static inline void exchange_take_over(struct exchange *exchange)
{
    exchange->ops->hijack(exchange);
}

/* Sends a whole response, and sets its length. */
static inline void exchange_reply(struct exchange *exchange, struct http_head *response,
                                  struct slice body)
{
    response->has_length = true;
    response->length = body.size;
    exchange_respond(exchange, response);
    exchange_send(exchange, body);
    exchange_finish(exchange, NULL);
}
