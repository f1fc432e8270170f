/*
 * The HTTP/2 session that the client and the server share, built on nghttp2.
 *
 * nghttp2's callbacks only queue what arrives and schedule its stream. The client or server then
 * handles the stream in `process_stream`, outside nghttp2. Heads are converted to HTTP/1.1 text, so
 * that one strict parser checks both versions. The flow-control window reopens only as data is
 * consumed, which gives back-pressure.
 */
#pragma once

#include <nghttp2/nghttp2.h>

#include "lib/http/head.h"
#include "lib/net/stream.h"

#define HTTP2_INITIAL_WINDOW (256 * KIB)

enum {
    HTTP2_STREAMS_MAX = 100
};

struct http2_session;

struct http2_stream {
    struct list link, scheduled;
    struct http2_session *session;
    int32_t id;
    bool closed, is_sensitive;
    uint32_t error_code;

    /* Input. Each head in `heads` has a 4-byte length prefix. */
    struct buffer heads, input, input_trailers;
    bool has_final_head, head_ends_stream, input_ended, paused;

    /* Output. */
    struct buffer output, output_trailers;
    int file;
    uint64_t file_offset, file_remaining;
    bool output_ended, drain_pending, deferred;
};

struct http2_callbacks {
    /* Allocates a stream and passes it to http2_add_stream(). NULL in a client. */
    struct http2_stream *(*accept)(struct http2_session *session, int32_t id);
    /* Called for a scheduled stream. It may remove the stream once that is `closed`. */
    void (*process_stream)(struct http2_stream *stream);
    /* The last callback. `cause` is 0, -EBADMSG, -ELOOP for a flood, or the connection's error. */
    void (*ended)(struct http2_session *session, int cause);
};

struct http2_session {
    nghttp2_session *nghttp2;
    struct stream *connection;
    const struct http2_callbacks *callbacks;
    struct list streams, scheduled;
    size_t stream_count;
    struct buffer output;
    uint64_t last_activity_ms;
    bool in_event_handler;
    int failure;

    /* Private to frames.c. */
    struct buffer start_line[4], fields, cookies; /* the head being received */
    unsigned continuations;
    int64_t overhead_frames; /* negative when useful frames have earned credit */
    uint64_t overhead_decayed_ms;
};

/*
 * Borrows the connection and replaces its event handler. Call http2_session_stop() even if this
 * fails.
 */
MUST_CHECK int http2_session_start(struct http2_session *session, struct stream *connection,
                                   const struct http2_callbacks *callbacks);
/* Takes input that the caller read from the connection before it started the session. */
void http2_session_receive(struct http2_session *session, struct slice input);
/* Remove all the streams first. */
void http2_session_stop(struct http2_session *session);

void http2_add_stream(struct http2_session *session, struct http2_stream *stream, int32_t id);
void http2_remove_stream(struct http2_stream *stream);
/* Arranges for `process_stream` to be called for the stream, and for its output to be sent. */
void http2_schedule_stream(struct http2_stream *stream);

/* Dequeues the next head. `text` is valid until more input arrives. */
bool http2_take_head(struct http2_stream *stream, struct slice *text);
/* Dequeues some data, unless the stream is paused, and reopens the window by that much. */
bool http2_take_data(struct http2_stream *stream, struct slice *data);

/* Sends a request head, which sets the stream's id, or a response head. */
MUST_CHECK int http2_send_head(struct http2_stream *stream, const struct http_head *head,
                               bool has_body);
/* Always queues all the data. Returns false when the sender should wait for it to drain. */
bool http2_send_data(struct http2_stream *stream, struct slice data);
void http2_send_file(struct http2_stream *stream, int file, uint64_t offset, uint64_t size);
void http2_send_end(struct http2_stream *stream, const struct http_fields *trailers);
void http2_reset_stream(struct http2_stream *stream, uint32_t code);
/* Returns true once when the output has drained, if the sender was waiting for that. */
bool http2_take_drained(struct http2_stream *stream);

/* The frame callbacks, shared by all sessions. NULL means out of memory. */
const nghttp2_session_callbacks *http2_frame_callbacks(void);
