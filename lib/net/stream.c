#include "lib/net/stream.h"

#include <sys/sendfile.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/base/error.h"
#include "lib/net/socket.h"

#define FILE_CHUNK_SIZE (64 * KIB)

static void ignore_events(void *owner, unsigned ready)
{
    (void)owner, (void)ready;
}

void stream_open(struct stream *stream, struct event_base *loop, int fd, watch_handler *handler,
                 void *owner)
{
    watch_init(&stream->watch, loop, fd, handler ? handler : ignore_events, owner);
    stream->layer = stream->outer = NULL;
    stream->received = stream->sent = 0;
    stream->throttle = (struct throttle){.watch = &stream->watch};
    stream->memory = (struct socket_memory){0};
}

void stream_set_handler(struct stream *stream, watch_handler *handler, void *owner)
{
    INVARIANT(stream_is_open(stream));
    stream->watch.handler = handler ? handler : ignore_events;
    stream->watch.owner = owner;
}

void stream_count(struct stream *stream, unsigned event, size_t size)
{
    uint64_t *total = event == WATCH_READ ? &stream->received : &stream->sent;
    const bool is_check_due = *total % SOCKET_CHECK_EVERY + size >= SOCKET_CHECK_EVERY;

    *total += size;
    throttle_consume(&stream->throttle, event, size);
    stream->memory.has_moved = true;
    if (stream->memory.was_idle)
        socket_memory_resume(&stream->memory, stream->watch.fd);
    else if (stream->memory.budget && is_check_due)
        socket_memory_check(&stream->memory, stream->watch.fd,
                            event == WATCH_READ ? SOCKET_RECEIVE : SOCKET_SEND);
}

static ssize_t read_socket(struct stream *stream, char *out, size_t size)
{
    ssize_t allowed = throttle_available(&stream->throttle, WATCH_READ, size);
    if (allowed < 0)
        return allowed;

    ssize_t got = recv(stream->watch.fd, out, (size_t)allowed, MSG_DONTWAIT);
    if (got < 0)
        return errno_code();
    stream_count(stream, WATCH_READ, (size_t)got);
    return got;
}

ssize_t stream_read_below(struct stream *stream, const struct stream_layer *layer, char *out,
                          size_t size)
{
    if (stream->outer && stream->outer != layer)
        return stream->outer->read(stream->outer, out, size);
    return read_socket(stream, out, size);
}

ssize_t stream_read(struct stream *stream, struct buffer *input, size_t size_max)
{
    size_t size = MIN(size_max, input->limit - buffer_size(input));
    char *space = size ? buffer_reserve(input, size) : NULL;
    if (!space)
        return -ENOBUFS;

    struct stream_layer *top = stream_top_layer(stream);
    ssize_t got = top ? top->read(top, space, size) : read_socket(stream, space, size);
    buffer_commit(input, (size_t)MAX(got, 0));
    return got;
}

static ssize_t write_socket(struct stream *stream, struct slice bytes)
{
    ssize_t allowed = throttle_available(&stream->throttle, WATCH_WRITE, bytes.size);
    if (allowed < 0)
        return allowed;

    ssize_t written =
        send(stream->watch.fd, bytes.data, (size_t)allowed, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (written < 0)
        return errno_code();
    stream_count(stream, WATCH_WRITE, (size_t)written);
    return written;
}

ssize_t stream_write_below(struct stream *stream, const struct stream_layer *layer,
                           struct slice bytes)
{
    if (stream->outer && stream->outer != layer)
        return stream->outer->write(stream->outer, bytes);
    return write_socket(stream, bytes);
}

ssize_t stream_write(struct stream *stream, struct slice bytes)
{
    struct stream_layer *top = stream_top_layer(stream);

    return top ? top->write(top, bytes) : write_socket(stream, bytes);
}

int stream_flush(struct stream *stream, struct buffer *output)
{
    if (output->failed)
        return -ENOBUFS;
    if (buffer_size(output) == 0)
        return 0;

    ssize_t written = stream_write(stream, buffer_slice(output));
    if (written < 0)
        return (int)written;
    buffer_consume(output, (size_t)written);
    return buffer_size(output) > 0 ? -EAGAIN : 0;
}

static ssize_t copy_file(struct stream *stream, int file, uint64_t offset, size_t size)
{
    char chunk[FILE_CHUNK_SIZE];
    size_t total = 0;
    ssize_t got, written;

    do {
        got = pread(file, chunk, MIN(sizeof(chunk), size - total), (off_t)(offset + total));
        written = got > 0 ? stream_write(stream, (struct slice){chunk, (size_t)got}) : -ENODATA;
        total += (size_t)MAX(written, 0);
    } while (written == got && total < size);
    return total > 0 ? (ssize_t)total : written;
}

ssize_t stream_send_file(struct stream *stream, int file, uint64_t offset, size_t size)
{
    if (stream_top_layer(stream))
        return copy_file(stream, file, offset, size);

    off_t position = (off_t)offset;
    ssize_t allowed = throttle_available(&stream->throttle, WATCH_WRITE, size);
    if (allowed < 0)
        return allowed;

    ssize_t written = sendfile(stream->watch.fd, file, &position, (size_t)allowed);
    if (written < 0)
        return errno_code();
    stream_count(stream, WATCH_WRITE, (size_t)written);
    return written == 0 ? -ENODATA : written;
}

static void finish_layers(struct stream *stream)
{
    if (stream->layer)
        stream->layer->finish(stream->layer);
    if (stream->outer)
        stream->outer->finish(stream->outer);
}

void stream_half_close(struct stream *stream)
{
    finish_layers(stream);
    shutdown(stream->watch.fd, SHUT_WR);
}

static void release_stream(struct stream *stream, bool is_reset)
{
    if (stream->layer)
        stream->layer->release(stream->layer);
    if (stream->outer)
        stream->outer->release(stream->outer);
    stream->layer = stream->outer = NULL;
    throttle_detach(&stream->throttle);
    if (!stream_is_open(stream))
        return;

    const int fd = stream->watch.fd;
    watch_stop(&stream->watch);
    socket_memory_close(&stream->memory, fd, is_reset ? 0 : stream->sent);
}

void stream_close(struct stream *stream)
{
    finish_layers(stream);
    release_stream(stream, false);
}

void stream_abort(struct stream *stream)
{
    if (stream_is_open(stream))
        socket_reset_on_close(stream->watch.fd);
    release_stream(stream, true);
}
