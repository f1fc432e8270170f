#include "proxyd/packages/read_ahead.h"

#include <sys/uio.h>
#include <unistd.h>

#include "lib/base/file.h"

/* The kernel reads and evicts a file in runs of at least this size. */
#define SAMPLE_DISTANCE (128 * KIB)

struct read_ahead {
    struct offload_task task;
    int file;
    uint64_t offset, size;
    timer_handler *done;
    void *owner;
};

static bool is_byte_cached(int file, uint64_t offset)
{
    char byte;

    return preadv2(file, &(struct iovec){&byte, 1}, 1, (off_t)offset, RWF_NOWAIT) >= 0 ||
           errno != EAGAIN;
}

bool read_ahead_is_cached(int file, uint64_t offset, uint64_t size)
{
    for (uint64_t back = 1; back <= size; back += SAMPLE_DISTANCE)
        if (!is_byte_cached(file, offset + size - back))
            return false;
    return true;
}

bool read_ahead_try_read(int file, uint64_t offset, size_t size, char *out)
{
    return preadv2(file, &(struct iovec){out, size}, 1, (off_t)offset, RWF_NOWAIT) == (ssize_t)size;
}

static void read_range(struct offload_task *task)
{
    struct read_ahead *read = CONTAINER_OF(task, struct read_ahead, task);
    char piece[64 * KIB];

    for (uint64_t done = 0; done < read->size; done += sizeof(piece))
        if (pread(read->file, piece, sizeof(piece), (off_t)(read->offset + done)) <= 0)
            break;
    fd_close(&read->file);
}

static void finish(struct offload_task *task)
{
    CLEANUP(free_pointer) struct read_ahead *read = CONTAINER_OF(task, struct read_ahead, task);

    if (read->done)
        read->done(read->owner);
}

struct read_ahead *read_ahead_start(struct offload *offload, int file, uint64_t offset,
                                    uint64_t size, timer_handler *done, void *owner)
{
    struct read_ahead *read = malloc(sizeof(*read));

    if (!read)
        return NULL;
    *read = (struct read_ahead){
        {.work = read_range, .done = finish}, fd_duplicate(file), offset, size, done, owner};
    if (read->file >= 0 && offload_submit(offload, &read->task) == 0)
        return read;
    fd_close(&read->file);
    free(read);
    return NULL;
}

void read_ahead_cancel(struct read_ahead *read)
{
    if (read)
        read->done = NULL;
}
