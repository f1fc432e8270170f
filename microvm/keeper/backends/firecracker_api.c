#include "microvm/keeper/backends/firecracker_api.h"

#include <poll.h>
#include <sys/socket.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/http/body.h"

#define MESSAGE_SIZE_MAX (64 * KIB)

enum {
    RESPONSE_WAIT_MS = 600000 /* saving a VM with much memory is slow */
};

static int send_request(int socket, const char *method, const char *path, struct slice body)
{
    CLEANUP(buffer_free) struct buffer bytes = BUFFER_UP_TO(MESSAGE_SIZE_MAX);
    struct http_head head = {
        .method = slice_of(method),
        .target = slice_of(path),
        .authority = SLICE("localhost"),
        .has_length = true,
        .length = body.size,
        .keep_alive = true,
    };

    http_field_add(&head.fields, "Content-Type", SLICE("application/json"));
    http_write_request(&head, &bytes);
    buffer_add(&bytes, body);
    return bytes.failed ? -ENOMEM : fd_write_all(socket, buffer_slice(&bytes));
}

static int read_more(int socket, uint64_t deadline_ms, struct buffer *input)
{
    const uint64_t now_ms = clock_now_ms();
    char *space = buffer_reserve(input, KIB);

    if (now_ms >= deadline_ms ||
        poll(&(struct pollfd){socket, POLLIN, 0}, 1, (int)(deadline_ms - now_ms)) == 0)
        return -ETIMEDOUT;

    const ssize_t got = space ? recv(socket, space, KIB, MSG_DONTWAIT) : 0;
    buffer_commit(input, (size_t)MAX(got, 0));
    return got > 0 ? 0 : -EPIPE;
}

/* Returns the HTTP status. */
static int read_response(int socket, const char *method, struct buffer *body)
{
    const uint64_t deadline_ms = clock_now_ms() + RESPONSE_WAIT_MS;
    CLEANUP(buffer_free) struct buffer input = BUFFER_UP_TO(MESSAGE_SIZE_MAX);
    struct http_head head;
    size_t scanned = 0;
    int size, status;

    while ((size = http_head_size(buffer_slice(&input), &scanned)) == -EAGAIN)
        if ((status = read_more(socket, deadline_ms, &input)) < 0)
            return status;
    if (size < 0 || http_parse_response(slice_head(buffer_slice(&input), (size_t)size), &head) < 0)
        return -EBADMSG;

    struct http_body framing = http_body_of_response(&head, slice_of(method));
    buffer_consume(&input, (size_t)size);
    /* The connection stays open, so a response that gives no length has no body. */
    while (!http_body_ends_at_close(&framing)) {
        struct slice rest = buffer_slice(&input), data;
        const int piece = http_body_next(&framing, &rest, &data);

        if (piece == HTTP_BODY_END)
            break;
        if (piece == HTTP_BODY_DATA)
            buffer_add(body, data);
        if (piece < 0 || body->failed)
            return -EBADMSG;
        buffer_consume(&input, buffer_size(&input) - rest.size);
        if (piece == HTTP_BODY_NEED_INPUT && (status = read_more(socket, deadline_ms, &input)) < 0)
            return status;
    }
    return (int)head.status;
}

int firecracker_api_call(int socket, const char *method, const char *path, json_t *body,
                         struct error *error)
{
    CLEANUP(buffer_free) struct buffer response = BUFFER_UP_TO(MESSAGE_SIZE_MAX);
    CLEANUP(free_pointer) char *text = json_dumps(body, JSON_COMPACT);
    char printable[400];

    json_decref(body);
    if (!text)
        return FAIL_MEMORY(error);

    int status = send_request(socket, method, path, slice_of(text));
    if (status < 0 || (status = read_response(socket, method, &response)) < 0)
        return FAIL_CAUSE(error, status, "Firecracker did not answer %s %s", method, path);
    if (status < 300)
        return 0;
    text_copy_printable(printable, sizeof(printable), buffer_slice(&response));
    return FAIL(error, -EIO, "Firecracker refused %s %s: %s", method, path, printable);
}
