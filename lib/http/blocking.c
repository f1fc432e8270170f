#include "lib/http/blocking.h"

#include <poll.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/error.h"

#define READ_SIZE (256 * KIB)

static int read_more(const struct http_blocking_source *source)
{
    struct buffer *input = source->input;
    const size_t size = MIN(READ_SIZE, input->limit - buffer_size(input));
    char *space = size > 0 ? buffer_reserve(input, size) : NULL;

    if (!space)
        return -ENOMEM;
    if (source->deadline_ms > 0) {
        const uint64_t now_ms = clock_now_ms();
        struct pollfd readable = {source->fd, POLLIN, 0};

        if (now_ms >= source->deadline_ms ||
            poll(&readable, 1, (int)(source->deadline_ms - now_ms)) <= 0)
            return -ETIMEDOUT;
    }

    const ssize_t got = read(source->fd, space, size);
    if (got <= 0)
        return got == 0 ? -EPIPE : errno_code();
    buffer_commit(input, (size_t)got);
    return 0;
}

int http_blocking_read_head(const struct http_blocking_source *source, const char *method,
                            struct http_body *framing)
{
    struct http_head head;
    size_t scanned = 0;
    int size;

    while ((size = http_head_size(buffer_slice(source->input), &scanned)) == -EAGAIN) {
        const int status = read_more(source);
        if (status < 0)
            return status;
    }
    if (size < 0 ||
        http_parse_response(slice_head(buffer_slice(source->input), (size_t)size), &head) < 0)
        return -EBADMSG;
    *framing = http_body_of_response(&head, slice_of(method));
    buffer_consume(source->input, (size_t)size);
    return (int)head.status;
}

int http_blocking_read_body(const struct http_blocking_source *source, struct http_body *framing,
                            struct buffer *body)
{
    struct slice rest = buffer_slice(source->input), data;
    const int event = http_body_next(framing, &rest, &data);

    if (event == HTTP_BODY_DATA)
        buffer_add(body, data);
    buffer_consume(source->input, buffer_size(source->input) - rest.size);
    if (body->failed)
        return -ENOMEM;
    if (event == HTTP_BODY_NEED_INPUT)
        return read_more(source);
    return event < 0 ? event : event == HTTP_BODY_END;
}
