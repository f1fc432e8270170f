/* The server side of an HTTP/1.1 connection. Pipelined requests are served one at a time. */
#pragma once

#include "lib/http/body.h"
#include "lib/http/exchange.h"
#include "lib/net/stream.h"

enum http_server_end {
    HTTP_ENDED_CLOSE,
    HTTP_ENDED_ABORT,
    HTTP_ENDED_HIJACKED, /* bytes read after the last request are in the server's `input` */
};

struct http_server_callbacks {
    /* Must send a response, or set a responder that will. */
    void (*request)(void *owner, struct exchange *exchange);
    /* Must respond at once. `cause` is -EBADMSG or -EMSGSIZE. The connection then closes. */
    void (*bad_request)(void *owner, struct exchange *exchange, int cause);
    /* The last callback. The owner must stop the server, and then close or reuse the stream. */
    void (*ended)(void *owner, enum http_server_end ending);
};

struct http_server {
    struct stream *stream;
    const struct http_server_callbacks *callbacks;
    void *owner;

    enum {
        SERVER_READING_HEAD,
        SERVER_EXCHANGING,
        SERVER_LINGERING
    } phase;
    uint64_t phase_started_ms, last_activity_ms;
    struct buffer input, head_text, output;
    size_t scanned;
    bool input_ended, in_event_handler, was_used;

    /* Reset for each exchange. */
    struct http1_exchange_state {
        struct http_body body;
        bool body_ended, paused, drain_pending, switching_protocols;
        bool sends_body, chunked, close_after, finished, aborted, hijacked;
        int file;
        uint64_t file_offset, file_remaining;
    } current;

    struct exchange exchange; /* last, because its request is large and mostly unused */
};

/*
 * Borrows the stream and replaces its event handler. `read_ahead` is input that the caller has
 * already read from the stream.
 */
void http_server_start(struct http_server *server, struct stream *stream, struct slice read_ahead,
                       const struct http_server_callbacks *calls, void *owner);

/* Releases the current responder and frees the buffers. Invokes none of the owner's callbacks. */
void http_server_stop(struct http_server *server);

/*
 * Whether a request head has taken longer than `head_ms` to arrive, or the connection has been idle
 * for `idle_ms`. Keep-alive and lingering have shorter limits of their own.
 */
bool http_server_has_timed_out(const struct http_server *server, uint64_t now_ms, uint64_t head_ms,
                               uint64_t idle_ms);
