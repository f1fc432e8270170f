#include "control/api/server/stream_proxy.h"

#include <sys/socket.h>

#define READ_SIZE (256 * KIB)
#define BUFFERED_MAX (32 * MIB)

static void release(void *state)
{
    struct conduit *conduit = state;

    stream_close(&conduit->stream);
    buffer_free(&conduit->upload);
    buffer_free(&conduit->download);
}

static void respond_once(struct conduit *conduit)
{
    struct http_head head = {.status = 200, .phrase = SLICE("OK")};

    http_field_add(&head.fields, "Content-Type", slice_of(conduit->type));
    http_field_add(&head.fields, "X-Content-Type-Options", SLICE("nosniff"));
    if (!conduit->call->exchange->responded)
        exchange_respond(conduit->call->exchange, &head);
}

void conduit_send(struct conduit *conduit, struct slice bytes)
{
    respond_once(conduit);
    conduit->is_blocked = !exchange_send(conduit->call->exchange, bytes);
}

void conduit_finish(struct conduit *conduit)
{
    respond_once(conduit);
    stream_close(&conduit->stream);
    exchange_finish(conduit->call->exchange, NULL);
}

/* The other side may stop reading because it has refused, so a failure to write is none. */
static void pump(void *state, unsigned ready)
{
    struct conduit *conduit = state;

    (void)ready;
    if (!stream_is_open(&conduit->stream))
        return;

    const int flushed = stream_flush(&conduit->stream, &conduit->upload);
    if (flushed != -EAGAIN)
        buffer_clear(&conduit->upload);
    if (flushed == 0 && !conduit->is_uploading)
        stream_finish(&conduit->stream);
    exchange_pause(conduit->call->exchange, flushed == -EAGAIN);

    const ssize_t got = conduit->is_blocked || conduit->has_ended
                            ? -EAGAIN
                            : stream_read(&conduit->stream, &conduit->download, READ_SIZE);
    conduit->has_ended |= got <= 0 && got != -EAGAIN;
    if (got != -EAGAIN)
        conduit->arrived(conduit);
    stream_want(&conduit->stream, (conduit->is_blocked || conduit->has_ended ? 0 : WATCH_READ) |
                                      (flushed == -EAGAIN ? WATCH_WRITE : 0));
}

static void on_body(void *state, struct slice data)
{
    struct conduit *conduit = state;

    if (!stream_is_open(&conduit->stream))
        return;

    const ssize_t sent =
        buffer_size(&conduit->upload) == 0 ? stream_write(&conduit->stream, data) : 0;
    if (sent != (ssize_t)data.size) {
        buffer_add(&conduit->upload, slice_skip(data, (size_t)MAX(sent, 0)));
        pump(conduit, 0);
    }
}

static void on_body_end(void *state, const struct http_fields *trailers)
{
    (void)trailers;
    ((struct conduit *)state)->is_uploading = false;
    pump(state, 0);
}

static void on_drained(void *state)
{
    ((struct conduit *)state)->is_blocked = false;
    pump(state, 0);
}

int conduit_open(struct call *call, const char *type, bool is_uploading,
                 void (*arrived)(struct conduit *conduit))
{
    static const struct responder responder = {on_body, on_body_end, on_drained, release};
    struct conduit *conduit = call->state = malloc(sizeof(*conduit));
    int ends[2];

    if (!conduit || socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0) {
        call_fail(call, PROBLEM_UNAVAILABLE, "%s", reason_describe(REASON_BUSY)->meaning);
        return -EMFILE;
    }
    *conduit = (struct conduit){call,
                                type,
                                arrived,
                                .upload = BUFFER_UP_TO(BUFFERED_MAX),
                                .download = BUFFER_UP_TO(BUFFERED_MAX),
                                .is_uploading = is_uploading};
    call->streamer = &responder;
    stream_open(&conduit->stream, call->control->worker.loop, ends[0], pump, conduit);
    stream_want(&conduit->stream, WATCH_WRITE);
    return ends[1];
}
