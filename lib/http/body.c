#include "lib/http/body.h"

#include <errno.h>

#include "lib/http/lenient.h"

enum {
    CHUNK_LINE_MAX = 512,
    CHUNK_DIGITS_MAX = 16,
};

struct http_body http_body_of_request(const struct http_head *request)
{
    if (request->chunked)
        return (struct http_body){.state = BODY_CHUNK_SIZE};
    return (struct http_body){.state = BODY_FIXED_LENGTH, .remaining = request->length};
}

struct http_body http_body_of_response(const struct http_head *response,
                                       struct slice request_method)
{
    if (!http_response_has_body(response, request_method))
        return (struct http_body){.state = BODY_FIXED_LENGTH};
    if (!response->chunked && !response->has_length)
        return (struct http_body){.state = BODY_UNTIL_CLOSE};
    return http_body_of_request(response);
}

/* This and read_chunk_end() return 1 on progress, 0 if they need more input, or -EBADMSG. */
static int read_chunk_size(struct http_body *body, struct slice *input)
{
    struct slice line, extensions = {0};

    if (!slice_cut(slice_head(*input, CHUNK_LINE_MAX), '\n', &line, NULL))
        return input->size >= CHUNK_LINE_MAX ? -EBADMSG : 0;
    *input = slice_skip(*input, line.size + 1);

    const bool has_return = slice_strip_suffix(&line, "\r");
    if (slice_contains(line, "\r"))
        return -EBADMSG;
    slice_cut(line, ';', &line, &extensions); /* chunk extensions are dropped */
    body->needed_lenience |= !has_return || slice_trim(line).size != line.size;
    if (body->needed_lenience && !body->is_lenient)
        return -EBADMSG;
    line = slice_trim(line);
    if (line.size > CHUNK_DIGITS_MAX || slice_to_number(line, 16, INT64_MAX, &body->remaining) < 0)
        return -EBADMSG;
    body->state = body->remaining > 0 ? BODY_CHUNK_DATA : BODY_TRAILERS;
    return 1;
}

static int read_chunk_end(struct http_body *body, struct slice *input)
{
    if (body->is_lenient && slice_strip_prefix(input, "\n"))
        body->needed_lenience = true;
    else if (input->size < 2)
        return 0;
    else if (!slice_strip_prefix(input, "\r\n"))
        return -EBADMSG;
    body->state = BODY_CHUNK_SIZE;
    return 1;
}

static int read_trailers(struct http_body *body, struct slice *input, struct slice *data)
{
    const int size =
        (body->is_lenient ? http_lenient_head_size : http_head_size)(*input, &body->scanned);
    if (size < 0)
        return size == -EAGAIN ? HTTP_BODY_NEED_INPUT : -EBADMSG;

    *data = slice_head(*input, size > 2 ? (size_t)size : 0);
    *input = slice_skip(*input, (size_t)size);
    body->needed_lenience |= size == 1;
    body->state = BODY_FIXED_LENGTH;
    return HTTP_BODY_END;
}

int http_body_next(struct http_body *body, struct slice *input, struct slice *data)
{
    while (body->state == BODY_CHUNK_SIZE || body->state == BODY_CHUNK_END) {
        int status = body->state == BODY_CHUNK_SIZE ? read_chunk_size(body, input)
                                                    : read_chunk_end(body, input);
        if (status <= 0)
            return status < 0 ? status : HTTP_BODY_NEED_INPUT;
    }
    if (body->state == BODY_TRAILERS)
        return read_trailers(body, input, data);

    bool until_close = body->state == BODY_UNTIL_CLOSE;
    *data = until_close ? *input : slice_head(*input, MIN(body->remaining, input->size));
    if (!until_close && body->remaining == 0)
        return HTTP_BODY_END;
    *input = slice_skip(*input, data->size);
    if (!until_close)
        body->remaining -= data->size;
    if (body->state == BODY_CHUNK_DATA && body->remaining == 0)
        body->state = BODY_CHUNK_END;
    return data->size > 0 ? HTTP_BODY_DATA : HTTP_BODY_NEED_INPUT;
}

void http_write_chunk(struct slice data, struct buffer *out)
{
    if (data.size == 0)
        return;
    buffer_format(out, "%zx\r\n", data.size);
    buffer_add(out, data);
    buffer_add(out, SLICE("\r\n"));
}

void http_write_last_chunk(const struct http_fields *trailers, struct buffer *out)
{
    buffer_add(out, SLICE("0\r\n"));
    if (trailers)
        http_write_fields(trailers, out);
    buffer_add(out, SLICE("\r\n"));
}
