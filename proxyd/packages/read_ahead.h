/*
 * Keeps the loop from waiting for the disk while it sends a cached file. What is not in the page
 * cache is first read on a helper thread.
 */
#pragma once

#include "lib/base/offload.h"

struct read_ahead;

/* It goes by samples, and says true where the file system cannot tell. */
bool read_ahead_is_cached(int file, uint64_t offset, uint64_t size);

/* Calls `done` on the loop, also if the read has failed. NULL if it cannot be started. */
struct read_ahead *read_ahead_start(struct offload *offload, int file, uint64_t offset,
                                    uint64_t size, timer_handler *done, void *owner);

/* Before `done` has been called, which then never is. Takes NULL too. */
void read_ahead_cancel(struct read_ahead *read);
