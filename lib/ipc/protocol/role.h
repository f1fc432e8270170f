/* The gateway's processes, and the handle by which they refer to a sandbox. */
#pragma once

#include "lib/base/macros.h"

enum role {
    ROLE_SUPERVISOR,
    ROLE_AUDITD,
    ROLE_READER,
    ROLE_DNSD,
    ROLE_PROXYD,
    ROLE_PKGCACHE,
    ROLE_KEYD,
    ROLE_CONTROL,
    ROLE_EXPORTER,
    ROLE_KEEPER,
    ROLE_COUNT,
};

#define ROLE_BIT(role) (1U << (role))

struct role_info {
    const char *name;      /* the program is called postern-NAME */
    const char *home;      /* its chroot, in the state directory */
    bool owns_home;        /* false if it shares another role's home, read-only */
    enum role group;       /* the role whose files it may read */
    bool sharded;          /* one process runs for each of the config's `workers` */
    size_t ring_size;      /* 0 if it writes no records */
    unsigned record_types; /* a bit for each type that it may write */
    unsigned uid_offset;   /* from `first_uid` */
};

const struct role_info *role_describe(enum role role);

/* Slots count from 1 and are reused. A generation is never reused. */
struct handle {
    uint32_t slot, generation;
};

static inline bool handle_equal(struct handle a, struct handle b)
{
    return a.slot == b.slot && a.generation == b.generation;
}

/* The index of the proxyd and the dnsd that serve a sandbox. */
static inline uint32_t handle_shard(struct handle handle, uint32_t workers)
{
    return handle.slot % workers;
}

/* Inside the yard, a sandbox's packets carry a mark made of its shard, generation and slot. */
enum {
    MARK_SLOT_BITS = 14,
    MARK_SLOT_MASK = (1 << MARK_SLOT_BITS) - 1,
    MARK_SHARD_SHIFT = 28,
};

static inline uint32_t handle_mark(struct handle handle, uint32_t workers)
{
    return handle_shard(handle, workers) << MARK_SHARD_SHIFT |
           (handle.generation & MARK_SLOT_MASK) << MARK_SLOT_BITS | handle.slot;
}
