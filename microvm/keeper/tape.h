/* The last so many bytes of one stream of output, in a ring in a file that has no name. */
#pragma once

#include <sys/types.h>

#include "lib/base/slice.h"

struct tape {
    int file;
    uint64_t capacity;
    uint64_t first, size; /* what is kept, counted from the stream's start */
};

#define TAPE_OF(capacity) ((struct tape){-1, (capacity), 0, 0})

/* What cannot be written is lost, and so is all before it. */
void tape_append(struct tape *tape, struct slice bytes);

/* From `*offset`, which it moves past what is lost. 0 at the end. */
size_t tape_read(const struct tape *tape, uint64_t *offset, char *out, size_t size);

void tape_erase(struct tape *tape);
