/*
 * Disk space that is reserved for sandboxes, and that the file system does not show as used yet.
 *
 * A guest accepts a write into its page cache long before the host sees it, so going by free space
 * alone would give the same space to several guests. Each keeper therefore publishes its guest's
 * reservation in a table that all keepers map. The table has no lock, and an entry expires unless
 * it is set again within a minute.
 */
#pragma once

#include "lib/storage/space.h"

/* One guest's reservation, in bytes. */
struct reservation {
    uint64_t unwritten; /* accepted by the guest, and still in its cache */
    uint64_t headroom;  /* how much more the guest may accept */
};

/* A mapping of the table. A zeroed struct behaves as an empty table. */
struct reservations {
    struct reservations_file *file;
};

/* Gives a file the table's size, and keeps the entries of an earlier gateway's keepers. */
MUST_CHECK int reservations_allocate(int fd);
/* Maps the table. The mapping is writable if `fd` is. */
MUST_CHECK int reservations_map(struct reservations *reservations, int fd);

/* Sets the reservation of the sandbox in that slot. */
void reservations_set(const struct reservations *reservations, uint32_t slot,
                      struct reservation reservation);
/* Adds up the reservations of all slots but `except_slot`, which may be 0 for none. */
struct reservation reservations_sum(const struct reservations *reservations, uint32_t except_slot);

/* Like space_measure(), with all reserved space counted as used. */
struct disk_space reservations_measure_unreserved(const struct reservations *reservations, int fd);
