#include "lib/http2/session.h"

#include <errno.h>
#include <malloc.h>

#include "lib/base/clock.h"
#include "lib/base/cursor.h"

#define READ_SIZE (64 * KIB)
#define OUTPUT_HIGH_WATER (64 * KIB)
#define QUEUE_MAX (64 * MIB)
#define SERVER_CONNECTION_WINDOW (4 * MIB)
/* Large, so that paused streams cannot starve the others. The stream windows bound the memory. */
#define CLIENT_CONNECTION_WINDOW (128 * MIB)

enum {
    WRITES_PER_EVENT = 8
};

/* A client session's allocator wipes freed memory, because request heads may contain secrets. */
static void wipe_and_free(void *memory, void *context)
{
    (void)context;
    if (memory)
        explicit_bzero(memory, malloc_usable_size(memory));
    free(memory);
}

static void *allocate(size_t size, void *context)
{
    (void)context;
    return malloc(size);
}

static void *allocate_zeroed(size_t count, size_t size, void *context)
{
    (void)context;
    return calloc(count, size);
}

static void *reallocate(void *memory, size_t size, void *context)
{
    void *moved = malloc(size);

    if (moved && memory) {
        memcpy(moved, memory, MIN(size, malloc_usable_size(memory)));
        wipe_and_free(memory, context);
    }
    return moved;
}

void http2_add_stream(struct http2_session *session, struct http2_stream *stream, int32_t id)
{
    *stream = (struct http2_stream){
        .session = session,
        .id = id,
        .heads = BUFFER_UP_TO(2 * HTTP_HEAD_MAX),
        .input = BUFFER_UP_TO(QUEUE_MAX),
        .input_trailers = BUFFER_UP_TO(HTTP_HEAD_MAX),
        .output = BUFFER_UP_TO(QUEUE_MAX),
        .output_trailers = BUFFER_UP_TO(2 * HTTP_HEAD_MAX),
    };
    list_append(&session->streams, &stream->link);
    session->stream_count++;
}

void http2_remove_stream(struct http2_stream *stream)
{
    struct http2_session *session = stream->session;
    struct buffer *buffers[] = {&stream->heads, &stream->input, &stream->input_trailers,
                                &stream->output, &stream->output_trailers};

    nghttp2_session_set_stream_user_data(session->nghttp2, stream->id, NULL);
    if (buffer_size(&stream->input) > 0)
        nghttp2_session_consume_connection(session->nghttp2, buffer_size(&stream->input));
    for (size_t i = 0; i < ARRAY_SIZE(buffers); i++)
        buffer_free(buffers[i]);
    list_remove(&stream->link);
    list_remove(&stream->scheduled);
    session->stream_count--;
}

void http2_schedule_stream(struct http2_stream *stream)
{
    if (!list_is_empty(&stream->scheduled))
        return;
    list_append(&stream->session->scheduled, &stream->scheduled);
    if (!stream->session->in_event_handler)
        watch_wake(&stream->session->connection->watch);
}

bool http2_take_head(struct http2_stream *stream, struct slice *text)
{
    struct cursor cursor = cursor_over(buffer_slice(&stream->heads));

    if (!cursor_more(&cursor))
        return false;
    *text = cursor_prefixed(&cursor, 4);
    buffer_consume(&stream->heads, 4 + text->size);
    return true;
}

bool http2_take_data(struct http2_stream *stream, struct slice *data)
{
    *data = slice_head(buffer_slice(&stream->input), stream->paused ? 0 : READ_SIZE);
    if (data->size == 0) {
        if (buffer_size(&stream->input) == 0)
            buffer_free(&stream->input);
        return false;
    }
    buffer_consume(&stream->input, data->size);
    if (nghttp2_session_consume(stream->session->nghttp2, stream->id, data->size) < 0)
        stream->session->failure = -ENOMEM;
    return true;
}

void http2_session_receive(struct http2_session *session, struct slice input)
{
    const ssize_t used =
        nghttp2_session_mem_recv(session->nghttp2, (const uint8_t *)input.data, input.size);

    if (used >= 0 || session->failure != 0)
        return;
    if (used == NGHTTP2_ERR_FLOODED)
        session->failure = -ELOOP;
    else
        session->failure = used == NGHTTP2_ERR_NOMEM ? -ENOMEM : -EBADMSG;
}

/* Fails with -ESHUTDOWN when the peer has closed the connection. */
static int read_frames(struct http2_session *session)
{
    char storage[READ_SIZE];
    struct buffer input = BUFFER_IN(storage);
    ssize_t received = stream_read(session->connection, &input, sizeof(storage));

    if (received == 0)
        return -ESHUTDOWN;
    if (received < 0)
        return received == -EAGAIN ? 0 : (int)received;
    http2_session_receive(session, buffer_slice(&input));
    if (session->output.sensitive)
        explicit_bzero(storage, (size_t)received);
    return 0;
}

static void process_scheduled_streams(struct http2_session *session)
{
    for (struct list *link; session->failure == 0 && (link = list_pop(&session->scheduled));)
        session->callbacks->process_stream(CONTAINER_OF(link, struct http2_stream, scheduled));
}

/*
 * Fills the output buffer up to its high-water mark. Returns whether nghttp2 may have more frames.
 */
static bool serialize_frames(struct http2_session *session)
{
    while (buffer_size(&session->output) < OUTPUT_HIGH_WATER) {
        const uint8_t *frame;
        ssize_t size = nghttp2_session_mem_send(session->nghttp2, &frame);
        if (size < 0 && session->failure == 0)
            session->failure = -ENOMEM;
        if (size <= 0)
            return false;
        buffer_add(&session->output, (struct slice){(const char *)frame, (size_t)size});
    }
    return true;
}

/* Fails with -EAGAIN while there is more to write. */
static int write_frames(struct http2_session *session)
{
    for (int writes = 0; writes < WRITES_PER_EVENT; writes++) {
        process_scheduled_streams(session);

        bool has_more = serialize_frames(session);
        int status = stream_flush(session->connection, &session->output);
        if (status < 0) {
            process_scheduled_streams(session);
            return status;
        }
        if (session->failure < 0 || (!has_more && list_is_empty(&session->scheduled))) {
            buffer_free(&session->output);
            return 0;
        }
    }
    return -EAGAIN;
}

static void handle_events(void *owner, unsigned ready)
{
    struct http2_session *session = owner;

    session->in_event_handler = true;
    session->last_activity_ms = clock_now_ms();

    int status = ready & WATCH_READ ? read_frames(session) : 0;
    if (session->failure < 0)
        nghttp2_session_terminate_session(session->nghttp2, session->failure == -ELOOP
                                                                ? NGHTTP2_ENHANCE_YOUR_CALM
                                                                : NGHTTP2_PROTOCOL_ERROR);
    if (status == 0)
        status = write_frames(session);
    session->in_event_handler = false;

    bool is_over = status == 0 && !nghttp2_session_want_read(session->nghttp2) &&
                   !nghttp2_session_want_write(session->nghttp2);
    if (session->failure < 0)
        session->callbacks->ended(session, session->failure);
    else if (is_over || status == -ESHUTDOWN)
        session->callbacks->ended(session, 0);
    else if (status < 0 && status != -EAGAIN)
        session->callbacks->ended(session, status);
    else
        stream_want(session->connection, WATCH_READ | (status == -EAGAIN ? WATCH_WRITE : 0));
}

static int create_nghttp2_session(struct http2_session *session)
{
    static nghttp2_mem wiping_allocator = {NULL, allocate, wipe_and_free, allocate_zeroed,
                                           reallocate};
    static nghttp2_option *options;

    if (!http2_frame_callbacks() || (!options && nghttp2_option_new(&options) < 0))
        return -ENOMEM;
    nghttp2_option_set_no_auto_window_update(options, 1);
    nghttp2_option_set_no_closed_streams(options, 1);
    nghttp2_option_set_max_send_header_block_length(options, 4 * HTTP_HEAD_MAX);
    /* Origins do send values with a space at the end, and clients accept them. */
    nghttp2_option_set_no_rfc9113_leading_and_trailing_ws_validation(options,
                                                                     !session->callbacks->accept);
    if (session->callbacks->accept)
        return nghttp2_session_server_new2(&session->nghttp2, http2_frame_callbacks(), session,
                                           options);
    return nghttp2_session_client_new3(&session->nghttp2, http2_frame_callbacks(), session, options,
                                       &wiping_allocator);
}

int http2_session_start(struct http2_session *session, struct stream *connection,
                        const struct http2_callbacks *callbacks)
{
    const nghttp2_settings_entry settings[] = {
        {callbacks->accept ? NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS : NGHTTP2_SETTINGS_ENABLE_PUSH,
         callbacks->accept ? HTTP2_STREAMS_MAX : 0},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, HTTP2_INITIAL_WINDOW},
        {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, HTTP_HEAD_MAX},
        {NGHTTP2_SETTINGS_ENABLE_CONNECT_PROTOCOL, 1}, /* only a server sends this last one */
    };
    const int32_t window = callbacks->accept ? SERVER_CONNECTION_WINDOW : CLIENT_CONNECTION_WINDOW;

    *session = (struct http2_session){
        .connection = connection, .callbacks = callbacks, .output = BUFFER_UP_TO(MIB)};
    session->last_activity_ms = session->overhead_decayed_ms = clock_now_ms();
    session->fields = session->cookies = BUFFER_SENSITIVE(HTTP_HEAD_MAX);
    for (size_t i = 0; i < ARRAY_SIZE(session->start_line); i++)
        session->start_line[i] = BUFFER_UP_TO(HTTP_HEAD_MAX);
    if (create_nghttp2_session(session) < 0 ||
        nghttp2_submit_settings(session->nghttp2, NGHTTP2_FLAG_NONE, settings,
                                ARRAY_SIZE(settings) - !callbacks->accept) < 0 ||
        nghttp2_session_set_local_window_size(session->nghttp2, NGHTTP2_FLAG_NONE, 0, window) < 0)
        return -ENOMEM;
    stream_set_handler(connection, handle_events, session);
    watch_wake(&connection->watch);
    return 0;
}

void http2_session_stop(struct http2_session *session)
{
    nghttp2_session_del(session->nghttp2);
    session->nghttp2 = NULL;
    buffer_free(&session->output);
    buffer_free(&session->fields);
    buffer_free(&session->cookies);
    for (size_t i = 0; i < ARRAY_SIZE(session->start_line); i++)
        buffer_free(&session->start_line[i]);
}
