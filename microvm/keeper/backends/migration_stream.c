#include "microvm/keeper/backends/migration_stream.h"

#include <sys/socket.h>
#include <unistd.h>

#include "lib/base/file.h"

#define PIECE_SIZE (128 * KIB)

struct pollfd migration_stream_wait(const struct migration_stream *stream)
{
    return (struct pollfd){stream->has_ended ? -1 : stream->socket,
                           stream->is_incoming ? POLLOUT : POLLIN, 0};
}

/* If QEMU has stopped reading, its monitor has the cause. */
static int send_piece(struct migration_stream *stream)
{
    char piece[PIECE_SIZE];
    const ssize_t size = pread(stream->file, piece, sizeof(piece), (off_t)stream->offset);

    if (size < 0)
        return errno_code();

    const ssize_t sent = send(stream->socket, piece, (size_t)size, MSG_DONTWAIT | MSG_NOSIGNAL);
    stream->has_ended = size == 0 || (sent < 0 && errno != EAGAIN);
    if (stream->has_ended)
        shutdown(stream->socket, SHUT_WR);
    stream->offset += (uint64_t)MAX(sent, 0);
    return sent > 0;
}

static int receive_piece(struct migration_stream *stream)
{
    char piece[PIECE_SIZE];
    const ssize_t size = recv(stream->socket, piece, sizeof(piece), MSG_DONTWAIT);

    if (size <= 0) {
        stream->has_ended = size == 0 || errno != EAGAIN;
        return 0;
    }
    stream->offset += (uint64_t)size;
    if (stream->offset > stream->size_max)
        return -EFBIG;

    const int status = fd_write_all(stream->file, (struct slice){piece, (size_t)size});
    return status < 0 ? status : 1;
}

int migration_stream_copy(struct migration_stream *stream)
{
    if (stream->has_ended)
        return 0;
    return stream->is_incoming ? send_piece(stream) : receive_piece(stream);
}
