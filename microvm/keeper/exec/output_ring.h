/* The last so many bytes of one stream of output, in a ring in a file. */
#pragma once

#include <sys/types.h>

#include "lib/base/slice.h"

struct output_ring {
    char name[24];
    int file;
    uint64_t capacity;
    uint64_t first, size; /* what is kept, counted from the stream's start */
};

/* Its file is made, in the working directory, when there is something to keep. */
struct output_ring output_ring_new(uint32_t exec, const char *stream, uint64_t capacity);

static inline uint64_t output_ring_kept_size(const struct output_ring *ring)
{
    return ring->size - ring->first;
}

/* What cannot be written is lost, and so is all before it. */
void output_ring_append(struct output_ring *ring, struct slice bytes);

/* From `*offset`, which it moves past what is lost. 0 at the end. */
size_t output_ring_read(const struct output_ring *ring, uint64_t *offset, char *out, size_t size);

void output_ring_erase(struct output_ring *ring);
