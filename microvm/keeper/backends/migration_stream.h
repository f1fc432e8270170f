/*
 * Copies QEMU's migration stream between a file and a socket. Every QEMU takes a socket,
 * whereas 7.2 has no `file:` and 11 refuses a file as `fd:`.
 */
#pragma once

#include <poll.h>

#include "lib/base/error.h"

struct migration_stream {
    bool is_incoming; /* from the file to QEMU */
    int file, socket;
    uint64_t offset, size_max; /* in the file; the limit is for an outgoing stream */
    bool has_ended;
};

/* What to wait for before the next call of migration_stream_copy(). */
struct pollfd migration_stream_wait(const struct migration_stream *stream);

/* Copies one piece without blocking. Returns 1 if it did, and 0 if there is nothing to copy now. */
MUST_CHECK int migration_stream_copy(struct migration_stream *stream);
