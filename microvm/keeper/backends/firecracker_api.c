#include "microvm/keeper/backends/firecracker_api.h"

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/http/blocking.h"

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

/* Returns the HTTP status. */
static int read_response(int socket, const char *method, struct buffer *body)
{
    CLEANUP(buffer_free) struct buffer input = BUFFER_UP_TO(MESSAGE_SIZE_MAX);
    const struct http_blocking_source source = {socket, clock_now_ms() + RESPONSE_WAIT_MS, &input};
    struct http_body framing;
    const int http_status = http_blocking_read_head(&source, method, &framing);
    int status = 0;

    /* The connection stays open, so a response that gives no length has no body. */
    if (http_status < 0 || http_body_ends_at_close(&framing))
        return http_status;
    while (status == 0)
        status = http_blocking_read_body(&source, &framing, body);
    return status < 0 ? status : http_status;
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
