/* Receiving: the callbacks that nghttp2 invokes for frames, and the defence against floods. */
#include <errno.h>

#include "lib/http2/session.h"

enum {
    CONTINUATIONS_MAX = 7, /* below nghttp2's own limit, in versions that have one */
    /* Overhead frames carry no message: resets, settings, pings, empty DATA and so on. */
    OVERHEAD_FRAMES_MAX = 1000,
    OVERHEAD_DECAY_PER_SECOND = 100,
    OVERHEAD_CREDIT_MAX = 20000,
};

/* Indexes into `start_line`. A response uses only the first. */
enum {
    METHOD_OR_STATUS,
    PATH,
    AUTHORITY,
    PROTOCOL, /* of an extended CONNECT (RFC 8441) */
};

static int fail_session(struct http2_session *session, int cause)
{
    session->failure = session->failure ? session->failure : cause;
    return NGHTTP2_ERR_CALLBACK_FAILURE;
}

static struct http2_stream *find_stream(nghttp2_session *nghttp2, int32_t id)
{
    return nghttp2_session_get_stream_user_data(nghttp2, id);
}

static void credit_frames(struct http2_session *session, size_t frames)
{
    session->overhead_frames =
        MAX(session->overhead_frames - (int64_t)frames, -OVERHEAD_CREDIT_MAX);
}

/* Counts every frame as overhead. A frame that proves useful is credited back later. */
static int on_frame_start(nghttp2_session *nghttp2, const nghttp2_frame_hd *frame, void *context)
{
    struct http2_session *session = context;
    uint64_t seconds = (session->last_activity_ms - session->overhead_decayed_ms) / 1000;

    (void)nghttp2;
    session->overhead_decayed_ms += seconds * 1000;
    credit_frames(session, MIN((uint64_t)MAX(session->overhead_frames, 0),
                               seconds * OVERHEAD_DECAY_PER_SECOND));
    session->continuations = frame->type == NGHTTP2_CONTINUATION ? session->continuations + 1 : 0;
    session->overhead_frames += frame->type == NGHTTP2_RST_STREAM ? 2 : 1;
    return session->overhead_frames > OVERHEAD_FRAMES_MAX ||
                   session->continuations > CONTINUATIONS_MAX
               ? fail_session(session, -ELOOP)
               : 0;
}

static int on_head_start(nghttp2_session *nghttp2, const nghttp2_frame *frame, void *context)
{
    struct http2_session *session = context;

    for (size_t i = 0; i < ARRAY_SIZE(session->start_line); i++)
        buffer_clear(&session->start_line[i]);
    buffer_clear(&session->fields);
    buffer_clear(&session->cookies);
    if (frame->hd.type != NGHTTP2_HEADERS || frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0;
    if (session->stream_count >= (size_t)2 * HTTP2_STREAMS_MAX)
        return fail_session(session, -ELOOP);

    struct http2_stream *stream = session->callbacks->accept(session, frame->hd.stream_id);
    return stream ? nghttp2_session_set_stream_user_data(nghttp2, stream->id, stream)
                  : fail_session(session, -ENOMEM);
}

/* nghttp2 has already rejected CR, LF and NUL in fields, and connection-specific fields. */
static int on_field(nghttp2_session *nghttp2, const nghttp2_frame *frame, const uint8_t *name_bytes,
                    size_t name_size, const uint8_t *value_bytes, size_t value_size, uint8_t flags,
                    void *context)
{
    const struct slice name = {(const char *)name_bytes, name_size},
                       value = {(const char *)value_bytes, value_size};
    struct http2_session *session = context;
    struct buffer *authority = &session->start_line[AUTHORITY];

    (void)nghttp2, (void)frame, (void)flags;
    if (slice_is(name, ":method") || slice_is(name, ":status")) {
        buffer_add(&session->start_line[METHOD_OR_STATUS], value);
    } else if (slice_is(name, ":path")) {
        buffer_add(&session->start_line[PATH], value);
    } else if (slice_is(name, ":authority")) {
        buffer_add(authority, value);
    } else if (slice_is(name, ":protocol")) {
        buffer_add(&session->start_line[PROTOCOL], value);
    } else if (slice_is(name, "cookie")) { /* may be split (RFC 9113 section 8.2.3) */
        buffer_add_text(&session->cookies, buffer_size(&session->cookies) > 0 ? "; " : "cookie: ");
        buffer_add(&session->cookies, value);
    } else if (!slice_starts_with(name, ":") &&
               !(slice_is(name, "host") && slice_equal_nocase(value, buffer_slice(authority)))) {
        buffer_add(&session->fields, name);
        buffer_add_text(&session->fields, ": ");
        buffer_add(&session->fields, value);
        buffer_add_text(&session->fields, "\r\n");
    }
    return session->fields.failed || session->cookies.failed ? fail_session(session, -EMSGSIZE) : 0;
}

static void write_fields(const struct http2_session *session, struct buffer *out)
{
    buffer_add(out, buffer_slice(&session->fields));
    buffer_add(out, buffer_slice(&session->cookies));
    buffer_add_text(out, buffer_size(&session->cookies) > 0 ? "\r\n\r\n" : "\r\n");
}

/*
 * Converts the received fields to HTTP/1.1 text, and queues that on the stream. An extended CONNECT
 * becomes the GET with Upgrade that it stands for.
 */
static void queue_head(struct http2_session *session, struct http2_stream *stream)
{
    CLEANUP(buffer_free)
    struct buffer text = {.limit = HTTP_HEAD_MAX, .sensitive = stream->is_sensitive};
    struct slice first = buffer_slice(&session->start_line[METHOD_OR_STATUS]);
    struct slice path = buffer_slice(&session->start_line[PATH]),
                 authority = buffer_slice(&session->start_line[AUTHORITY]);
    const struct slice protocol = buffer_slice(&session->start_line[PROTOCOL]);

    if (!session->callbacks->accept)
        buffer_format(&text, "HTTP/1.1 %.*s \r\n", SLICE_ARGS(first));
    else if (protocol.size > 0)
        buffer_format(&text, "GET %.*s HTTP/1.1\r\nconnection: upgrade\r\nupgrade: %.*s\r\n",
                      SLICE_ARGS(path), SLICE_ARGS(protocol));
    else
        buffer_format(&text, "%.*s %.*s HTTP/1.1\r\n", SLICE_ARGS(first),
                      SLICE_ARGS(path.size ? path : authority));
    if (authority.size > 0)
        buffer_format(&text, "host: %.*s\r\n", SLICE_ARGS(authority));
    write_fields(session, &text);
    for (size_t i = 0; i < ARRAY_SIZE(session->start_line); i++)
        text.failed |= session->start_line[i].failed;
    buffer_add_prefixed(&stream->heads, buffer_slice(&text), 4);
    stream->heads.failed |= text.failed;
    stream->has_final_head = session->callbacks->accept || !slice_starts_with(first, "1");
}

static int on_frame(nghttp2_session *nghttp2, const nghttp2_frame *frame, void *context)
{
    struct http2_session *session = context;
    struct http2_stream *stream = find_stream(nghttp2, frame->hd.stream_id);
    bool is_head = frame->hd.type == NGHTTP2_HEADERS,
         ends = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;

    if (!stream || (!is_head && frame->hd.type != NGHTTP2_DATA))
        return 0;
    if (is_head || ends || frame->hd.length > frame->data.padlen)
        credit_frames(session, 1);
    if (is_head && stream->has_final_head) {
        write_fields(session, &stream->input_trailers);
    } else if (is_head) {
        queue_head(session, stream);
        stream->head_ends_stream = ends;
    }
    stream->input_ended |= ends;
    http2_schedule_stream(stream);
    return stream->heads.failed || stream->input_trailers.failed ? fail_session(session, -EMSGSIZE)
                                                                 : 0;
}

static int on_data(nghttp2_session *nghttp2, uint8_t flags, int32_t id, const uint8_t *data,
                   size_t size, void *context)
{
    struct http2_stream *stream = find_stream(nghttp2, id);

    (void)flags;
    if (!stream) { /* the data was in flight when the stream was cancelled */
        credit_frames(context, 1);
        return nghttp2_session_consume_connection(nghttp2, size) < 0
                   ? fail_session(context, -ENOMEM)
                   : 0;
    }
    buffer_add(&stream->input, (struct slice){(const char *)data, size});
    http2_schedule_stream(stream);
    return stream->input.failed ? fail_session(context, -ENOMEM) : 0;
}

/*
 * A malformed message closes the connection, as in HTTP/1.1, although HTTP/2 permits resetting just
 * its stream.
 */
static int on_invalid_frame(nghttp2_session *nghttp2, const nghttp2_frame *frame, int code,
                            void *context)
{
    (void)nghttp2, (void)frame;
    return code == NGHTTP2_ERR_REFUSED_STREAM || code == NGHTTP2_ERR_STREAM_CLOSED
               ? 0
               : fail_session(context, -EBADMSG);
}

static int on_frame_sent(nghttp2_session *nghttp2, const nghttp2_frame *frame, void *context)
{
    struct http2_session *session = context;

    (void)nghttp2;
    /* Peers answer data with PING and WINDOW_UPDATE frames, some of them every few KiB. */
    if (frame->hd.type == NGHTTP2_DATA || frame->hd.type == NGHTTP2_HEADERS)
        credit_frames(session, 3 + frame->hd.length / KIB);
    if (frame->hd.type == NGHTTP2_GOAWAY && frame->goaway.error_code != NGHTTP2_NO_ERROR)
        fail_session(session, -EBADMSG);
    return 0;
}

static int on_stream_close(nghttp2_session *nghttp2, int32_t id, uint32_t code, void *context)
{
    struct http2_stream *stream = find_stream(nghttp2, id);

    (void)context;
    if (stream) {
        stream->closed = true;
        stream->error_code = code;
        http2_schedule_stream(stream);
    }
    return 0;
}

const nghttp2_session_callbacks *http2_frame_callbacks(void)
{
    static nghttp2_session_callbacks *all;

    if (!all && nghttp2_session_callbacks_new(&all) == 0) {
        nghttp2_session_callbacks_set_on_begin_frame_callback(all, on_frame_start);
        nghttp2_session_callbacks_set_on_begin_headers_callback(all, on_head_start);
        nghttp2_session_callbacks_set_on_header_callback(all, on_field);
        nghttp2_session_callbacks_set_on_frame_recv_callback(all, on_frame);
        nghttp2_session_callbacks_set_on_data_chunk_recv_callback(all, on_data);
        nghttp2_session_callbacks_set_on_invalid_frame_recv_callback(all, on_invalid_frame);
        nghttp2_session_callbacks_set_on_frame_send_callback(all, on_frame_sent);
        nghttp2_session_callbacks_set_on_stream_close_callback(all, on_stream_close);
    }
    return all;
}
