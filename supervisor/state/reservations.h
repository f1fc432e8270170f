/*
 * The file that holds the keepers' disk reservations (lib/storage/reservations.h). Keepers outlive
 * the gateway, and must share one table with the keepers of the next gateway. So the file stays in
 * /dev/shm for as long as any sandbox exists.
 */
#pragma once

#include "lib/storage/reservations.h"
#include "supervisor/state/memory_files.h"

struct reservation_file {
    struct reservations table;
    int writable, read_only; /* descriptors for keepers, and for pkgcache */
};

/* Without /dev/shm the file is a memfd, and lasts only as long as this gateway. */
/* Takes `inherited`, the table of the gateway being taken over, which may be -1. */
MUST_CHECK int reservation_file_open(struct reservation_file *file,
                                     const struct memory_files *memory_files, int inherited,
                                     struct error *error);
