/*
 * Privilege dropping. A worker starts as root, loads what it needs, and calls confine_process()
 * before it reads any input. The stages, in order:
 *
 *   1. chroot into its own directory, `home`;
 *   2. switch to its own uid, and drop all capabilities, including the bounding set;
 *   3. Landlock, which also restricts directory descriptors that lead out of the chroot;
 *   4. seccomp, with a list of the system calls that its job needs.
 *
 * A gateway without root has only stages 3 and 4. A keeper applies stages 2 and 3 separately to the
 * program that it starts, which cannot confine itself.
 */
#pragma once

#include <sys/types.h>

#include "lib/base/error.h"

enum process_right {
    RIGHT_READ_HOME = 1 << 0,
    RIGHT_WRITE_HOME = 1 << 1,
    RIGHT_NETWORK = 1 << 2, /* create and connect IPv4 and IPv6 sockets */
    RIGHT_THREADS = 1 << 3,
    RIGHT_CHILD = 1 << 4,        /* signal and wait for an existing child */
    RIGHT_SOCKETPAIR = 1 << 5,   /* call socketpair() */
    RIGHT_MEMORY_FILES = 1 << 6, /* call memfd_create() */
};

struct confinement {
    int home;
    int readable[2]; /* other directories that the process may read, or -1 */
    uid_t uid;
    gid_t gid;
    unsigned rights;
    bool dies_with_parent;
    bool is_read_only; /* allow RIGHT_WRITE_HOME's system calls, but no writes in `home` */
};

MUST_CHECK int confine_process(const struct confinement *confinement, struct error *error);

/* Stage 2 alone. */
MUST_CHECK int confine_user(uid_t uid, gid_t gid, struct error *error);

/*
 * Locks all memory, so that secrets are never swapped out. Call it before confine_process(). It
 * does nothing if RLIMIT_MEMLOCK cannot be lifted, because allocations would fail at that limit.
 */
void confine_lock_memory(void);
