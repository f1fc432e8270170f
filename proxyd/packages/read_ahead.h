/*
 * Keeps the event loop from blocking on the disk while it sends a package. A range of the file that
 * is not in the page cache is first read on a helper thread.
 */
#pragma once

#include "lib/event/offload.h"

struct read_ahead;

/* Tests samples of the range. Returns true if the file system cannot tell. */
bool read_ahead_is_cached(int file, uint64_t offset, uint64_t size);

/* Reads the whole range into `out` and returns true, if that needs no wait for the disk. */
bool read_ahead_try_read(int file, uint64_t offset, size_t size, char *out);

/*
 * Calls `done` from the loop, even if the read fails. Returns NULL if the read cannot be started.
 */
struct read_ahead *read_ahead_start(struct offload *offload, int file, uint64_t offset,
                                    uint64_t size, timer_handler *done, void *owner);

/* Call this only before `done`, which is then never called. Accepts NULL. */
void read_ahead_cancel(struct read_ahead *read);
