/*
 * A connected, non-blocking socket with byte counts, optional rate limiting and optional TLS. All
 * HTTP I/O goes through it. A zeroed stream is closed.
 *
 * Reads and writes return a size or a negative errno: -EAGAIN if they would block, and -EDQUOT once
 * the rate limiter's byte limit is reached.
 */
#pragma once

#include <sys/types.h>

#include "lib/base/buffer.h"
#include "lib/net/rate_limiter.h"
#include "lib/net/socket_memory.h"

/* A protocol between the stream's user and its socket. TLS is the only one. */
struct stream_layer {
    ssize_t (*read)(struct stream_layer *layer, char *out, size_t size);
    ssize_t (*write)(struct stream_layer *layer, struct slice bytes);
    bool (*has_buffered_input)(const struct stream_layer *layer); /* which epoll cannot report */
    void (*finish)(struct stream_layer *layer);
    void (*release)(struct stream_layer *layer);
};

struct stream {
    struct watch watch;
    struct stream_layer *layer;  /* or NULL */
    struct stream_layer *outer;  /* the TLS of listen.proxy, below any `layer`; or NULL */
    uint64_t received, sent;     /* bytes on the socket, including TLS overhead */
    struct throttle throttle;    /* set its limiter after stream_open() */
    struct socket_memory memory; /* attach it to a budget after stream_open() */
};

/* Takes ownership of `fd`. `handler` may be NULL if the caller sets one straight afterwards. */
void stream_open(struct stream *stream, struct event_base *loop, int fd, watch_handler *handler,
                 void *owner);
/* Replaces the stream's event handler. */
void stream_set_handler(struct stream *stream, watch_handler *handler, void *owner);

static inline bool stream_is_open(const struct stream *stream)
{
    return watch_is_open(&stream->watch);
}

/* The layer that the stream's user reads and writes through, or NULL if that is the socket. */
static inline struct stream_layer *stream_top_layer(const struct stream *stream)
{
    return stream->layer ? stream->layer : stream->outer;
}

static inline bool stream_layer_has_input(const struct stream_layer *layer)
{
    return layer && layer->has_buffered_input(layer);
}

/*
 * Sets the events to wait for. A handler that reads must call this last, even if the events have
 * not changed, so that it runs again for input that the layer has buffered.
 */
static inline void stream_want(struct stream *stream, unsigned wanted)
{
    if (!stream_is_open(stream))
        return;
    throttle_want(&stream->throttle, wanted);
    if ((wanted & WATCH_READ) &&
        (stream_layer_has_input(stream->layer) || stream_layer_has_input(stream->outer)))
        watch_wake_to_read(&stream->watch);
}

/* Counts bytes that bypassed the stream, as with splice. `event` is WATCH_READ or WATCH_WRITE. */
void stream_count(struct stream *stream, unsigned event, size_t size);

/* Appends up to `size_max` bytes. Returns 0 at end of stream, and -ENOBUFS if `input` is full. */
MUST_CHECK ssize_t stream_read(struct stream *stream, struct buffer *input, size_t size_max);
/*
 * With a layer, the next write must start with the bytes that this one did not report as written.
 */
MUST_CHECK ssize_t stream_write(struct stream *stream, struct slice bytes);
/* Writes and consumes as much of `output` as possible. Fails with -EAGAIN if some is left. */
MUST_CHECK int stream_flush(struct stream *stream, struct buffer *output);
MUST_CHECK ssize_t stream_send_file(struct stream *stream, int file, uint64_t offset, size_t size);

/* I/O through whatever is below one of the stream's layers, for use by that layer. */
MUST_CHECK ssize_t stream_read_below(struct stream *stream, const struct stream_layer *layer,
                                     char *out, size_t size);
MUST_CHECK ssize_t stream_write_below(struct stream *stream, const struct stream_layer *layer,
                                      struct slice bytes);

/* Half-closes the connection: sends close_notify if there is TLS, and then a FIN. */
void stream_half_close(struct stream *stream);
void stream_close(struct stream *stream);
/* Closes with a TCP reset, and discards unsent data. */
void stream_abort(struct stream *stream);
