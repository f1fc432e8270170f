/* The server's side of an HTTP/1.1 connection: one exchange at a time, pipelined ones in order. */
#pragma once

#include "lib/http/body.h"
#include "lib/http/exchange.h"
#include "lib/net/stream.h"

enum http_ending {
    HTTP_ENDED_CLOSE,
    HTTP_ENDED_ABORT,
    HTTP_ENDED_TAKEN_OVER, /* what was read past the last request is in the server's `input` */
};

struct http_server_calls {
    /* Answers, or sets a responder that will. */
    void (*request)(void *owner, struct exchange *exchange);
    /* Answers at once. `cause` is -EBADMSG or -EMSGSIZE, and the connection then ends. */
    void (*bad_request)(void *owner, struct exchange *exchange, int cause);
    /* The last call. The owner stops the server, and closes the stream or carries on with it. */
    void (*ended)(void *owner, enum http_ending ending);
};

struct http_server {
    struct exchange exchange;
    struct stream *stream;
    const struct http_server_calls *calls;
    void *owner;

    enum {
        SERVER_READING_HEAD,
        SERVER_EXCHANGING,
        SERVER_LINGERING
    } phase;
    uint64_t phase_started_ms, progressed_ms;
    struct buffer input, head_text, output;
    size_t scanned;
    bool input_ended, in_event_handler, was_used;

    /* Of the present exchange. */
    struct http1_exchange_state {
        struct http_body body;
        bool body_ended, paused, drain_pending, switching_protocols;
        bool sends_body, chunked, close_after, finished, aborted, hijacked;
        int file;
        uint64_t file_offset, file_remaining;
    } current;
};

/* Borrows the stream, and takes over its events. `read_ahead` is what has been read from it. */
void http_server_start(struct http_server *server, struct stream *stream, struct slice read_ahead,
                       const struct http_server_calls *calls, void *owner);

/* Releases an exchange that is under way, and the buffers. Calls nothing of the owner's. */
void http_server_stop(struct http_server *server);

/* Whether a head has taken longer than `head_ms`, or nothing has moved for too long. */
bool http_server_is_overdue(const struct http_server *server, uint64_t now_ms, uint64_t head_ms,
                            uint64_t idle_ms);
