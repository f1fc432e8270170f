/* The last so many bytes of one stream of output, in a ring in a file. */
#pragma once

#include <sys/types.h>

#include "lib/base/slice.h"

struct tape {
    char name[24];
    int file;
    uint64_t capacity;
    uint64_t first, size; /* what is kept, counted from the stream's start */
};

/* Its file is made, in the working directory, when there is something to keep. */
struct tape tape_new(uint32_t exec, const char *stream, uint64_t capacity);

static inline uint64_t tape_kept_size(const struct tape *tape)
{
    return tape->size - tape->first;
}

/* What cannot be written is lost, and so is all before it. */
void tape_append(struct tape *tape, struct slice bytes);

/* From `*offset`, which it moves past what is lost. 0 at the end. */
size_t tape_read(const struct tape *tape, uint64_t *offset, char *out, size_t size);

void tape_erase(struct tape *tape);
