/*
 * A connected, non-blocking socket that counts its bytes. HTTP reads and writes through these
 * calls alone. Reads and writes return a size or a negative errno, with -EAGAIN for "not now"
 * and -EDQUOT once its meter has run out.
 * A zeroed stream is closed.
 */
#pragma once

#include <sys/types.h>

#include "lib/base/buffer.h"
#include "lib/net/meter.h"
#include "lib/net/socket_memory.h"

struct stream;

/* What stands between a stream's user and its socket: TLS. */
struct stream_layer {
    ssize_t (*read)(struct stream *stream, char *out, size_t size);
    ssize_t (*write)(struct stream *stream, struct slice bytes);
    bool (*has_buffered_input)(const struct stream *stream); /* of which the socket gives no sign */
    void (*finish)(struct stream *stream);
    void (*release)(struct stream *stream);
};

struct stream {
    struct watch watch;
    struct stream_layer *layer;  /* or NULL */
    uint64_t received, sent;     /* on the socket */
    struct metering metering;    /* its `meter` may be set once the stream is open */
    struct socket_memory memory; /* which may then join a budget */
};

/* Takes the descriptor. The handler may be NULL for a stream that is handed over at once. */
void stream_open(struct stream *stream, struct event_base *loop, int fd, watch_handler *handler,
                 void *owner);
/* Gives the stream's events to another handler. */
void stream_hand_over(struct stream *stream, watch_handler *handler, void *owner);

static inline bool stream_is_open(const struct stream *stream)
{
    return watch_is_open(&stream->watch);
}

/* A handler that reads calls this last, whether or not what it wants has changed. */
static inline void stream_want(struct stream *stream, unsigned wanted)
{
    if (!stream_is_open(stream))
        return;
    throttle_want(&stream->metering, wanted);
    if (stream->layer && (wanted & WATCH_READ) && stream->layer->has_buffered_input(stream))
        watch_wake_to_read(&stream->watch);
}

/* For bytes that were moved by other means. `event` is WATCH_READ or WATCH_WRITE. */
void stream_count(struct stream *stream, unsigned event, size_t size);

/* Appends up to `most` bytes. Zero is the end of the stream; a full buffer is -ENOBUFS. */
MUST_CHECK ssize_t stream_read(struct stream *stream, struct buffer *input, size_t size_max);
/* With a layer, what has not been written must be offered again. */
MUST_CHECK ssize_t stream_write(struct stream *stream, struct slice bytes);
/* Writes and consumes what it can. Returns 0 only if nothing is left. */
MUST_CHECK int stream_flush(struct stream *stream, struct buffer *output);
MUST_CHECK ssize_t stream_send_file(struct stream *stream, int file, uint64_t offset, size_t size);

/* For a layer. */
MUST_CHECK ssize_t stream_read_socket(struct stream *stream, char *out, size_t size);
MUST_CHECK ssize_t stream_write_socket(struct stream *stream, struct slice bytes);

/* Tells the peer that nothing more will be written. */
void stream_finish(struct stream *stream);
void stream_close(struct stream *stream);
/* Closes with a reset, and drops what is unsent. */
void stream_abort(struct stream *stream);
