/* Keeps the most recent bytes of one output stream, in a ring buffer in a file. */
#pragma once

#include <sys/types.h>

#include "lib/base/slice.h"

struct output_ring {
    char name[24];
    int file;
    uint64_t capacity;
    uint64_t first, size; /* stream offsets: the ring holds the bytes from `first` to `size` */
};

/* The file is created in the working directory on the first append. A capacity of 0 only counts. */
struct output_ring output_ring_new(uint32_t exec, const char *stream, uint64_t capacity);

static inline uint64_t output_ring_kept_size(const struct output_ring *ring)
{
    return ring->size - ring->first;
}

/* If a write fails, those bytes and all earlier ones are dropped. */
void output_ring_append(struct output_ring *ring, struct slice bytes);

/*
 * Reads from `*offset`, after advancing it past dropped bytes. Returns the size, or 0 at the end.
 */
size_t output_ring_read(const struct output_ring *ring, uint64_t *offset, char *out, size_t size);

/* Drops the kept bytes and removes the file. The ring stays usable. */
void output_ring_erase(struct output_ring *ring);
