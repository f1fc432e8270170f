#include "microvm/keeper/exec/output_ring.h"

#include <fcntl.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/text.h"

struct tape tape_new(uint32_t exec, const char *stream, uint64_t capacity)
{
    struct tape tape = {.file = -1, .capacity = capacity};

    TEXT_FORMAT(tape.name, "%u.%s", exec, stream);
    return tape;
}

void tape_append(struct tape *tape, struct slice bytes)
{
    if (tape->file < 0 && tape->capacity > 0)
        tape->file = open(tape->name, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    for (struct slice piece; bytes.size > 0; bytes = slice_skip(bytes, piece.size)) {
        const uint64_t place = tape->file < 0 ? 0 : tape->size % tape->capacity;
        piece = tape->file < 0 ? bytes : slice_head(bytes, tape->capacity - place);
        tape->size += piece.size;
        if (tape->file < 0 ||
            pwrite(tape->file, piece.data, piece.size, (off_t)place) != (ssize_t)piece.size)
            tape->first = tape->size;
    }
    tape->first = MAX(tape->first, tape->size - MIN(tape->size, tape->capacity));
}

size_t tape_read(const struct tape *tape, uint64_t *offset, char *out, size_t size)
{
    *offset = MAX(*offset, tape->first);
    if (*offset >= tape->size)
        return 0;

    const uint64_t place = *offset % tape->capacity;
    const ssize_t got =
        pread(tape->file, out, MIN(size, MIN(tape->size - *offset, tape->capacity - place)),
              (off_t)place);
    return (size_t)MAX(got, 0);
}

void tape_erase(struct tape *tape)
{
    if (tape->file >= 0)
        unlink(tape->name);
    fd_close(&tape->file);
    tape->first = tape->size;
}
