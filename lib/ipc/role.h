/* The gateway's processes, and how they refer to a sandbox. */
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

struct role_facts {
    const char *name;      /* its program is postern-NAME */
    const char *home;      /* in the state directory; all that it can see of the file system */
    bool owns_home;        /* the others that share a home can only read it */
    enum role group;       /* whose files it may read */
    bool sharded;          /* there is one for each of `workers` */
    size_t ring_size;      /* 0 if it writes no records */
    unsigned record_types; /* a bit for each that it may write */
    unsigned uid_offset;   /* from `first_uid` */
};

const struct role_facts *role_describe(enum role role);

/* A slot is reused, a generation never. Slots count from 1. */
struct handle {
    uint32_t slot, generation;
};

static inline bool handle_equal(struct handle a, struct handle b)
{
    return a.slot == b.slot && a.generation == b.generation;
}

/* Which proxyd and which dnsd a sandbox belongs to. */
static inline uint32_t handle_shard(struct handle handle, uint32_t workers)
{
    return handle.slot % workers;
}

/* Inside the yard a sandbox's packets carry a mark: its shard, some of its generation, its slot. */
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
