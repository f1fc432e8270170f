/*
 * Room on the disk that sandboxes have been promised, and that does not show as used yet.
 *
 * A guest accepts a write into its cache long before the host sees it, so free space alone would be
 * promised to several at once. Each keeper therefore publishes its guest's part in a table that
 * all of them map. It takes no lock, and an entry lapses unless it is set again within a minute.
 */
#pragma once

#include "lib/base/space.h"

/* In bytes. */
struct promise {
    uint64_t unwritten; /* accepted by the guest, and still in its cache */
    uint64_t headroom;  /* what it may accept beyond that */
};

/* One that is zeroed stays empty. */
struct promises {
    struct promises_file *file;
};

/* Gives a file the table's size. What an earlier gateway's keepers have in it stays. */
MUST_CHECK int promises_allocate(int fd);
/* To write too, if `fd` is open for that. */
MUST_CHECK int promises_map(struct promises *promises, int fd);

/* For the sandbox in that slot. */
void promises_set(const struct promises *promises, uint32_t slot, struct promise promise);
/* Of all but the one in that slot, which may be 0 for none. */
struct promise promises_sum(const struct promises *promises, uint32_t except_slot);

/* As space_measure(), with all that is promised counted as used. */
struct disk_space promises_measure_rest(const struct promises *promises, int fd);
