/*
 * Giving up rights. A worker starts as root, loads what it needs, and calls confine_process()
 * before it reads any input. The stages, in order:
 *
 *   1. chroot into its own directory;
 *   2. become its own user, with no capability now or ever;
 *   3. Landlock, which also holds for directory descriptors that lead out of the chroot;
 *   4. seccomp, with a list of the system calls that its job needs.
 *
 * A gateway without root has only stages 3 and 4.
 * The program that a keeper starts cannot be confined from inside, so stages 2 and 3 stand alone.
 */
#pragma once

#include <sys/types.h>

#include "lib/base/error.h"

enum right {
    RIGHT_READ_HOME = 1 << 0,
    RIGHT_WRITE_HOME = 1 << 1,
    RIGHT_NETWORK = 1 << 2, /* making IPv4 and IPv6 sockets, and connecting them */
    RIGHT_THREADS = 1 << 3,
    RIGHT_CHILD = 1 << 4, /* signalling and waiting for one that it has already */
    RIGHT_PAIRS = 1 << 5, /* making a pair of connected sockets */
};

struct confinement {
    int home;
    int readable[2]; /* other directories that it may read, or -1 */
    uid_t uid;
    gid_t gid;
    unsigned rights;
    bool dies_with_parent;
    bool is_read_only; /* it may make the calls of RIGHT_WRITE_HOME, but not on its home */
};

MUST_CHECK int confine_process(const struct confinement *confinement, struct error *error);

MUST_CHECK int confine_user(uid_t uid, gid_t gid, struct error *error);

/*
 * For a process that holds secrets: none of its memory is ever swapped out. Call it before
 * confine_process(). It does nothing without the right to lift RLIMIT_MEMLOCK, since an allocation
 * would fail once the process outgrew that.
 */
void confine_to_ram(void);
