/* Sending: heads, data and trailers on one stream. The declarations are in session.h. */
#include <errno.h>
#include <unistd.h>

#include "lib/base/text.h"
#include "lib/http2/session.h"

#define OUTPUT_HIGH_WATER (64 * KIB)

/* Borrows the fields. nghttp2 copies them and converts the names to lower case. */
struct http2_field_list {
    uint8_t flags;
    size_t count;
    nghttp2_nv items[HTTP_FIELDS_MAX + 6];
};

static void add_field(struct http2_field_list *list, struct slice name, struct slice value)
{
    list->items[list->count++] = (nghttp2_nv){(uint8_t *)name.data, (uint8_t *)value.data,
                                              name.size, value.size, list->flags};
}

static void add_fields(struct http2_field_list *list, const struct http_fields *fields)
{
    for (size_t i = 0; i < fields->count; i++)
        add_field(list, fields->items[i].name, fields->items[i].value);
}

static int send_trailers(struct http2_stream *stream)
{
    struct http_fields trailers;
    struct http2_field_list list;

    list.flags = NGHTTP2_NV_FLAG_NONE;
    list.count = 0;
    if (stream->output_trailers.failed ||
        http_parse_trailers(buffer_slice(&stream->output_trailers), &trailers) < 0)
        return -EBADMSG;
    add_fields(&list, &trailers);
    return nghttp2_submit_trailer(stream->session->nghttp2, stream->id, list.items, list.count) < 0
               ? -ENOMEM
               : 0;
}

static ssize_t read_output(struct http2_stream *stream, uint8_t *out, size_t size_max)
{
    struct slice queued = slice_head(buffer_slice(&stream->output), size_max);

    if (queued.size > 0 || stream->file_remaining == 0) {
        slice_copy(queued, out, size_max);
        buffer_consume(&stream->output, queued.size);
        return (ssize_t)queued.size;
    }

    ssize_t got =
        pread(stream->file, out, MIN(size_max, stream->file_remaining), (off_t)stream->file_offset);
    stream->file_offset += (size_t)MAX(got, 0);
    stream->file_remaining -= (size_t)MAX(got, 0);
    return got > 0 ? got : -EIO;
}

/* nghttp2 calls this for the payload of each DATA frame. */
static ssize_t on_read_body(nghttp2_session *nghttp2, int32_t id, uint8_t *out, size_t size_max,
                            uint32_t *flags, nghttp2_data_source *source, void *context)
{
    struct http2_stream *stream = nghttp2_session_get_stream_user_data(nghttp2, id);
    ssize_t size = stream && !stream->output.failed ? read_output(stream, out, size_max) : -EIO;

    (void)source, (void)context;
    if (size < 0)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    if (buffer_size(&stream->output) > 0 || stream->file_remaining > 0)
        return size;
    buffer_free(&stream->output);
    if (stream->drain_pending)
        http2_schedule_stream(stream);
    if (!stream->output_ended) {
        stream->deferred = size == 0;
        return size > 0 ? size : NGHTTP2_ERR_DEFERRED;
    }
    *flags |= NGHTTP2_DATA_FLAG_EOF;
    if (buffer_size(&stream->output_trailers) == 0)
        return size;
    *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
    return send_trailers(stream) < 0 ? NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE : size;
}

static void resume_output(struct http2_stream *stream)
{
    if (stream->deferred)
        nghttp2_session_resume_data(stream->session->nghttp2, stream->id);
    stream->deferred = false;
    http2_schedule_stream(stream);
}

static int submit_head(struct http2_stream *stream, const struct http_head *head,
                       const struct http2_field_list *list, bool has_body)
{
    static const nghttp2_data_provider provider = {.read_callback = on_read_body};
    nghttp2_session *nghttp2 = stream->session->nghttp2;

    if (head->status == 0)
        return stream->id = nghttp2_submit_request(nghttp2, NULL, list->items, list->count,
                                                   has_body ? &provider : NULL, stream);
    if (head->status < 200)
        return nghttp2_submit_headers(nghttp2, NGHTTP2_FLAG_NONE, stream->id, NULL, list->items,
                                      list->count, NULL);
    return nghttp2_submit_response(nghttp2, stream->id, list->items, list->count,
                                   has_body ? &provider : NULL);
}

int http2_send_head(struct http2_stream *stream, const struct http_head *head, bool has_body)
{
    char status[8], length[24];
    struct http2_field_list list;

    /*
     * If HPACK indexed a secret, the guest could guess it from the size of its own compressed
     * fields.
     */
    list.flags = stream->is_sensitive ? NGHTTP2_NV_FLAG_NO_INDEX : NGHTTP2_NV_FLAG_NONE;
    list.count = 0;
    if (head->status != 0) {
        TEXT_FORMAT(status, "%u", head->status);
        add_field(&list, SLICE(":status"), slice_of(status));
    } else {
        add_field(&list, SLICE(":method"), head->method);
        add_field(&list, SLICE(":scheme"),
                  slice_of(stream->session->connection->layer ? "https" : "http"));
        add_field(&list, SLICE(":path"), head->target);
        add_field(&list, SLICE(":authority"), head->authority);
    }
    add_fields(&list, &head->fields);
    if (head->accepts_trailers)
        add_field(&list, SLICE("te"), SLICE("trailers"));
    if (head->has_length && head->status / 100 != 1 && head->status != 204) {
        TEXT_FORMAT(length, "%llu", (unsigned long long)head->length);
        add_field(&list, SLICE("content-length"), slice_of(length));
    }
    http2_schedule_stream(stream);
    return submit_head(stream, head, &list, has_body) < 0 ? -ENOMEM : 0;
}

bool http2_send_data(struct http2_stream *stream, struct slice data)
{
    buffer_add(&stream->output, data);
    stream->drain_pending |= buffer_size(&stream->output) >= OUTPUT_HIGH_WATER;
    resume_output(stream);
    return !stream->drain_pending;
}

void http2_send_file(struct http2_stream *stream, int file, uint64_t offset, uint64_t size)
{
    stream->file = file;
    stream->file_offset = offset;
    stream->file_remaining = size;
    stream->drain_pending = true;
    resume_output(stream);
}

void http2_send_end(struct http2_stream *stream, const struct http_fields *trailers)
{
    if (trailers && trailers->count > 0) {
        http_write_fields(trailers, &stream->output_trailers);
        buffer_add_text(&stream->output_trailers, "\r\n");
    }
    stream->output_ended = true;
    resume_output(stream);
}

void http2_reset_stream(struct http2_stream *stream, uint32_t code)
{
    if (!stream->closed && nghttp2_submit_rst_stream(stream->session->nghttp2, NGHTTP2_FLAG_NONE,
                                                     stream->id, code) < 0)
        stream->session->failure = -ENOMEM;
    stream->closed = true;
    stream->file_remaining = 0;
    stream->output.failed = true;
    http2_schedule_stream(stream);
}

bool http2_take_drained(struct http2_stream *stream)
{
    bool is_drained =
        stream->drain_pending && buffer_size(&stream->output) == 0 && stream->file_remaining == 0;

    stream->drain_pending &= !is_drained;
    return is_drained;
}
