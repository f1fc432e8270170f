#include "control/api/server/stream_proxy.h"

#include <sys/socket.h>

#define READ_SIZE (256 * KIB)
#define BUFFERED_MAX (32 * MIB)

static void release(void *state)
{
    struct stream_proxy *proxy = state;

    stream_close(&proxy->stream);
    buffer_free(&proxy->upload);
    buffer_free(&proxy->download);
}

static void respond_once(struct stream_proxy *proxy)
{
    struct http_head head = {.status = 200, .phrase = SLICE("OK")};

    http_field_add(&head.fields, "Content-Type", slice_of(proxy->type));
    http_field_add(&head.fields, "X-Content-Type-Options", SLICE("nosniff"));
    if (!proxy->call->exchange->responded)
        exchange_respond(proxy->call->exchange, &head);
}

void stream_proxy_send(struct stream_proxy *proxy, struct slice bytes)
{
    respond_once(proxy);
    proxy->is_blocked = !exchange_send(proxy->call->exchange, bytes);
}

void stream_proxy_finish(struct stream_proxy *proxy)
{
    respond_once(proxy);
    stream_close(&proxy->stream);
    exchange_finish(proxy->call->exchange, NULL);
}

/* A failed write is not an error here: the other process may have stopped reading to refuse. */
static void pump(void *state, unsigned ready)
{
    struct stream_proxy *proxy = state;

    (void)ready;
    if (!stream_is_open(&proxy->stream))
        return;

    const int flushed = stream_flush(&proxy->stream, &proxy->upload);
    if (flushed != -EAGAIN)
        buffer_clear(&proxy->upload);
    if (flushed == 0 && !proxy->is_uploading)
        stream_half_close(&proxy->stream);
    exchange_pause(proxy->call->exchange, flushed == -EAGAIN);

    const ssize_t got = proxy->is_blocked || proxy->has_ended
                            ? -EAGAIN
                            : stream_read(&proxy->stream, &proxy->download, READ_SIZE);
    proxy->has_ended |= got <= 0 && got != -EAGAIN;
    if (got != -EAGAIN)
        proxy->on_data(proxy);
    stream_want(&proxy->stream, (proxy->is_blocked || proxy->has_ended ? 0 : WATCH_READ) |
                                    (flushed == -EAGAIN ? WATCH_WRITE : 0));
}

static void on_body(void *state, struct slice data)
{
    struct stream_proxy *proxy = state;

    if (!stream_is_open(&proxy->stream))
        return;

    const ssize_t sent = buffer_size(&proxy->upload) == 0 ? stream_write(&proxy->stream, data) : 0;
    if (sent != (ssize_t)data.size) {
        buffer_add(&proxy->upload, slice_skip(data, (size_t)MAX(sent, 0)));
        pump(proxy, 0);
    }
}

static void on_body_end(void *state, const struct http_fields *trailers)
{
    (void)trailers;
    ((struct stream_proxy *)state)->is_uploading = false;
    pump(state, 0);
}

static void on_drained(void *state)
{
    ((struct stream_proxy *)state)->is_blocked = false;
    pump(state, 0);
}

int stream_proxy_open(struct api_call *call, const char *type, bool is_uploading,
                      void (*on_data)(struct stream_proxy *proxy))
{
    static const struct responder responder = {on_body, on_body_end, on_drained, release};
    struct stream_proxy *proxy = call->state = malloc(sizeof(*proxy));
    int ends[2];

    if (!proxy || socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0) {
        call_fail(call, PROBLEM_UNAVAILABLE, "%s", reason_describe(REASON_BUSY)->meaning);
        return -EMFILE;
    }
    *proxy = (struct stream_proxy){call,
                                   type,
                                   on_data,
                                   .upload = BUFFER_UP_TO(BUFFERED_MAX),
                                   .download = BUFFER_UP_TO(BUFFERED_MAX),
                                   .is_uploading = is_uploading};
    call->stream_handler = &responder;
    stream_open(&proxy->stream, call->control->process.worker.loop, ends[0], pump, proxy);
    stream_want(&proxy->stream, WATCH_WRITE);
    return ends[1];
}
