/*
 * What the two sides of HTTP/2 share, over nghttp2.
 *
 * nghttp2's callbacks only queue what arrives and mark its stream as due. The side's `advance` then
 * deals with it, outside nghttp2. A head is turned into HTTP/1.1 text, so that one strict parser
 * judges both versions. A peer gets more window only for data that has been taken, which is the
 * back-pressure.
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

    /* What has come. Each head follows a length of four bytes. */
    struct buffer heads, input, input_trailers;
    bool has_final_head, head_ends_stream, input_ended, paused;

    /* What is to go. */
    struct buffer output, output_trailers;
    int file;
    uint64_t file_offset, file_remaining;
    bool output_ended, drain_pending, deferred;
};

struct http2_callbacks {
    /* A server's: makes a stream, and gives it to http2_add_stream(). */
    struct http2_stream *(*accept)(struct http2_session *session, int32_t id);
    /* Something has happened to the stream. Once it is `closed`, this may remove it. */
    void (*process_stream)(struct http2_stream *stream);
    /* The last call. `cause` is 0, -EBADMSG, -ELOOP for a flood, or a failure of the connection. */
    void (*ended)(struct http2_session *session, int cause);
};

struct http2_session {
    nghttp2_session *nghttp2;
    struct stream *connection;
    const struct http2_callbacks *callbacks;
    struct list streams, scheduled;
    size_t stream_count;
    struct buffer output;
    uint64_t progressed_ms;
    bool in_event_handler;
    int failure;

    /* frames.c */
    struct buffer start_line[3], fields, cookies; /* of the head that is arriving */
    unsigned continuations;
    int64_t overhead_frames; /* below 0 when work has been done in advance */
    uint64_t overhead_decayed_ms;
};

/* Borrows the connection, and takes over its events. Stop it also after a failure. */
MUST_CHECK int http2_session_start(struct http2_session *session, struct stream *connection,
                                   const struct http2_callbacks *callbacks);
/* Its streams must have been removed. */
void http2_session_stop(struct http2_session *session);

void http2_add_stream(struct http2_session *session, struct http2_stream *stream, int32_t id);
void http2_remove_stream(struct http2_stream *stream);
/* Has `advance` called for it, and the output sent. */
void http2_schedule_stream(struct http2_stream *stream);

/* Takes the next head off the stream. It is valid until more arrives. */
bool http2_take_head(struct http2_stream *stream, struct slice *text);
/* Takes some data unless the stream is paused, and gives the peer room for as much again. */
bool http2_take_data(struct http2_stream *stream, struct slice *data);

/* Sends a request or a response. A request sets the stream's id. */
MUST_CHECK int http2_send_head(struct http2_stream *stream, const struct http_head *head,
                               bool has_body);
bool http2_send_data(struct http2_stream *stream, struct slice data);
void http2_send_file(struct http2_stream *stream, int file, uint64_t offset, uint64_t size);
void http2_send_end(struct http2_stream *stream, const struct http_fields *trailers);
void http2_reset_stream(struct http2_stream *stream, uint32_t code);
/* True once after http2_send_data() has returned false, when all has gone. */
bool http2_take_drained(struct http2_stream *stream);

/* frames.c: what to give nghttp2. NULL if there is no memory. */
const nghttp2_session_callbacks *http2_frame_callbacks(void);
