#include "microvm/keeper/exec/output_ring.h"

#include <fcntl.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/text.h"

struct output_ring output_ring_new(uint32_t exec, const char *stream, uint64_t capacity)
{
    struct output_ring ring = {.file = -1, .capacity = capacity};

    TEXT_FORMAT(ring.name, "%u.%s", exec, stream);
    return ring;
}

void output_ring_append(struct output_ring *ring, struct slice bytes)
{
    if (ring->file < 0 && ring->capacity > 0)
        ring->file = open(ring->name, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    for (struct slice chunk; bytes.size > 0; bytes = slice_skip(bytes, chunk.size)) {
        const uint64_t position = ring->file < 0 ? 0 : ring->size % ring->capacity;
        chunk = ring->file < 0 ? bytes : slice_head(bytes, ring->capacity - position);
        ring->size += chunk.size;
        if (ring->file < 0 ||
            pwrite(ring->file, chunk.data, chunk.size, (off_t)position) != (ssize_t)chunk.size)
            ring->first = ring->size;
    }
    ring->first = MAX(ring->first, ring->size - MIN(ring->size, ring->capacity));
}

size_t output_ring_read(const struct output_ring *ring, uint64_t *offset, char *out, size_t size)
{
    *offset = MAX(*offset, ring->first);
    if (*offset >= ring->size)
        return 0;

    const uint64_t position = *offset % ring->capacity;
    const ssize_t got =
        pread(ring->file, out, MIN(size, MIN(ring->size - *offset, ring->capacity - position)),
              (off_t)position);
    return (size_t)MAX(got, 0);
}

void output_ring_erase(struct output_ring *ring)
{
    if (ring->file >= 0)
        unlink(ring->name);
    fd_close(&ring->file);
    ring->first = ring->size;
}
