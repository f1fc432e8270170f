/*
 * Free space on the gateway's disk, and how it is shared.
 *
 * A reserve is kept for the log and the databases. Of the rest, any one user (a sandbox, a
 * snapshot, the cache) may hold three quarters of what would be available without it. So each
 * leaves some for the others.
 */
#pragma once

#include "lib/base/error.h"

/* In bytes. */
struct disk_space {
    uint64_t size;
    uint64_t free; /* to a user that is not root */
    uint64_t reserve;
    uint64_t available; /* what is free beyond the reserve */
};

/* Of the file system that holds `fd`. One that gives no size counts as having room for anything. */
struct disk_space space_measure(int fd);

/* The most that a user may hold, which holds `held` now. */
uint64_t space_share(const struct disk_space *space, uint64_t held);

/* Fails with -EDQUOT unless a new user, such as "the snapshot", may hold `size`. */
MUST_CHECK int space_check_share(const struct disk_space *space, const char *user, uint64_t size,
                                 struct error *error);

/* Whether the operator should be told to make room. */
bool space_is_low(const struct disk_space *space);

/* What a file takes on the disk, holes left out; or 0. An empty `path` means `directory` itself. */
uint64_t space_used_by(int directory, const char *path);

/*
 * Has the disk set blocks aside for a file to grow to `size`, with no change to its length. Nothing
 * else can then take them. It succeeds where the file system has no such thing.
 */
MUST_CHECK int space_preallocate(int fd, uint64_t size);
