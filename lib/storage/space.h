/*
 * Free space on the gateway's disk, and how it is shared.
 *
 * A reserve is kept for the log and the databases. Of the rest, any one consumer (a sandbox, a
 * snapshot, the cache) may hold three quarters of the space that would be available without it. So
 * each consumer leaves some space for the others.
 */
#pragma once

#include "lib/base/error.h"

/* In bytes. */
struct disk_space {
    uint64_t size;
    uint64_t free; /* for a user other than root */
    uint64_t reserve;
    uint64_t available; /* free space beyond the reserve */
};

/* Measures the file system that holds `fd`. If that reports no size, it counts as unlimited. */
struct disk_space space_measure(int fd);

/* The most that a consumer may hold, given that it holds `held` bytes now. */
uint64_t space_share(const struct disk_space *space, uint64_t held);

/* Fails with -EDQUOT unless a new consumer, such as "the snapshot", may hold `size` bytes. */
MUST_CHECK int space_check_share(const struct disk_space *space, const char *consumer,
                                 uint64_t size, struct error *error);

/* Whether the operator should be told to make room. */
bool space_is_low(const struct disk_space *space);

/* A file's allocated size, which leaves out holes; or 0. An empty `path` means `directory`. */
uint64_t space_used_by(int directory, const char *path);

/*
 * Allocates the blocks for a file to grow to `size`, with no change to its length. Succeeds without
 * effect on a file system that cannot preallocate.
 */
MUST_CHECK int space_preallocate(int fd, uint64_t size);
