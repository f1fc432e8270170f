#include "microvm/keeper/backends/firecracker_api.h"

#include <poll.h>
#include <sys/socket.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/http/head.h"

enum {
    ANSWER_WAIT_MS = 600000 /* a snapshot of much memory takes long */
};

static int read_more(int socket, uint64_t deadline_ms, struct buffer *input)
{
    const uint64_t now_ms = clock_now_ms();
    char *room = buffer_reserve(input, KIB);

    if (now_ms >= deadline_ms ||
        poll(&(struct pollfd){socket, POLLIN, 0}, 1, (int)(deadline_ms - now_ms)) == 0)
        return -ETIMEDOUT;

    const ssize_t got = room ? recv(socket, room, KIB, MSG_DONTWAIT) : 0;
    buffer_commit(input, (size_t)MAX(got, 0));
    return got > 0 ? 0 : -EPIPE;
}

/* Returns the status, and leaves the body in `input`. */
static int read_answer(int socket, struct buffer *input)
{
    const uint64_t deadline_ms = clock_now_ms() + ANSWER_WAIT_MS;
    struct http_head head;
    size_t scanned = 0;
    int size, status = 0;

    while (status == 0 && (size = http_head_size(buffer_slice(input), &scanned)) == -EAGAIN)
        status = read_more(socket, deadline_ms, input);
    if (status < 0 || size < 0 ||
        http_parse_response(slice_head(buffer_slice(input), (size_t)size), &head) < 0)
        return status < 0 ? status : -EBADMSG;
    buffer_consume(input, (size_t)size);
    while (status == 0 && head.status != 204 && buffer_size(input) < head.length)
        status = read_more(socket, deadline_ms, input);
    return status < 0 ? status : (int)head.status;
}

int firecracker_api_call(int socket, const char *method, const char *path, json_t *body,
                         struct error *error)
{
    CLEANUP(buffer_free) struct buffer bytes = BUFFER_UP_TO(64 * KIB);
    CLEANUP(free_pointer) char *text = json_dumps(body, JSON_COMPACT);
    char error_text[400];

    json_decref(body);
    if (!text)
        return FAIL_MEMORY(error);
    buffer_format(&bytes,
                  "%s %s HTTP/1.1\r\nHost: localhost\r\nContent-Type: "
                  "application/json\r\nContent-Length: %zu\r\n\r\n%s",
                  method, path, strlen(text), text);

    int status = fd_write_all(socket, buffer_slice(&bytes));
    buffer_clear(&bytes);
    if (status < 0 || (status = read_answer(socket, &bytes)) < 0)
        return FAIL_CAUSE(error, status, "Firecracker did not answer %s %s", method, path);
    text_copy_printable(error_text, sizeof(error_text), buffer_slice(&bytes));
    return status < 300
               ? 0
               : FAIL(error, -EIO, "Firecracker refused %s %s: %s", method, path, error_text);
}
