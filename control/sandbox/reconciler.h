/*
 * The reconciler brings the kernel and the workers into line with control's sandboxes. Creating a
 * sandbox, changing its policy, and restoring it after any process has died are the same two steps:
 *
 *   1. the supervisor ensures that the link exists, and returns its listeners;
 *   2. each worker that is out of date gets the policy and listeners, and acknowledges them.
 *
 *   IDLE      -> LINKING    the item's turn in the queue comes
 *   LINKING   -> NOTIFYING  the link is ready
 *   NOTIFYING -> IDLE       all have acknowledged; queued again if a worker is still out of date
 *   IDLE      -> UNLINKING  the item's turn comes, and its goal is removal
 *   UNLINKING -> gone       the link is removed, and all have acknowledged
 *
 * Step 2 also goes to the follower of each instance of the gateway that drains. A follower is the
 * worker of ROLE_CONTROL whose index is its instance's number.
 *
 * Only a few sandboxes are active at once, so that thousands of descriptors are never in flight.
 * This file only makes decisions. All I/O goes through `struct reconciler_ops`, which
 * reconciler_io.c implements.
 */
#pragma once

#include "lib/base/list.h"
#include "lib/config/config.h"
#include "lib/ipc/protocol/role.h"

/* The workers that serve sandboxes. */
#define RECONCILER_ROLES                                                                           \
    (ROLE_BIT(ROLE_DNSD) | ROLE_BIT(ROLE_PROXYD) | ROLE_BIT(ROLE_PKGCACHE) | ROLE_BIT(ROLE_KEYD))

enum {
    RECONCILER_ACTIVE_MAX = 16,
    RECONCILER_SILENT_TICKS_MAX = 4,
    RECONCILER_FOLLOWER_TICKS_MAX = 80, /* it may have to compile a large policy */
};

enum reconcile_step {
    RECONCILE_IDLE,
    RECONCILE_LINKING,
    RECONCILE_NOTIFYING,
    RECONCILE_UNLINKING,
};

/* One sandbox's progress. Only the reconciler changes it. */
struct reconcile_item {
    struct list in_all, in_queue;
    enum reconcile_step step;
    enum reconcile_goal {
        GOAL_SERVED,
        GOAL_DISK_ONLY, /* the supervisor keeps the files, and the workers forget the sandbox */
        GOAL_REMOVED,
    } goal;
    uint64_t serial;                   /* of the latest notification */
    unsigned outdated, unacknowledged; /* a reconciler_bit() for each worker */
    bool has_changed;                  /* since the link was requested */
    bool is_unlinked;
};

/* Each function gets the reconciler's `owner` or the item. `index` selects one worker of a role. */
struct reconciler_ops {
    uint32_t (*worker_index)(const struct reconcile_item *item, enum role role);
    bool (*worker_is_up)(void *owner, enum role role, uint32_t index);

    /* Requests to the supervisor. */
    void (*ensure_link)(struct reconcile_item *item);
    void (*remove_link)(struct reconcile_item *item);
    void (*request_sweep)(void *owner); /* of the links that belong to no sandbox */
    void (*report_stuck_worker)(void *owner, enum role role, uint32_t index);

    /* Messages to a worker. NULL `listeners` tell it to forget the sandbox. */
    void (*notify_worker)(struct reconcile_item *item, enum role role, uint32_t index,
                          const int *listeners);
    void (*send_end_of_list)(void *owner, enum role role, uint32_t index);

    /* Results. */
    void (*on_idle)(struct reconcile_item *item); /* both steps are done, but may be queued again */
    void (*on_gone)(struct reconcile_item *item); /* may free the item */
};

/* Set `ops` and `owner`, and zero the rest. */
struct reconciler {
    const struct reconciler_ops *ops;
    void *owner;
    struct list all, queue;
    size_t active_count;
    uint64_t last_serial;
    bool has_requested_sweep;
    unsigned followers; /* a reconciler_bit() for each that is connected */
    struct worker_ack_state {
        size_t unacknowledged;
        unsigned silent_ticks;
        bool has_acknowledged; /* at least once, so the worker has finished starting */
        bool needs_end_of_list;
    } workers[ROLE_COUNT][WORKERS_MAX];
};

/* An item has one worker of each role, and any number of followers. */
static inline unsigned reconciler_bit(enum role role, uint32_t index)
{
    return role == ROLE_CONTROL ? 1U << (ROLE_COUNT + index) : ROLE_BIT(role);
}

/* Adds a zeroed item. The reconciler drops the item just before it calls `on_gone`. */
void reconciler_add(struct reconciler *reconciler, struct reconcile_item *item);

/* Marks every worker as out of date for this item. The work starts at the next reconciler_run(). */
void reconciler_update(struct reconciler *reconciler, struct reconcile_item *item);

/* The same, with a new goal. */
void reconciler_set_goal(struct reconciler *reconciler, struct reconcile_item *item,
                         enum reconcile_goal goal);

/*
 * Starts as many queued items as the limit allows, and calls reconciler_finish_sandbox_list() if
 * none are left.
 */
void reconciler_run(struct reconciler *reconciler);

/* Tells new workers, and the supervisor once, that any sandbox that they were not sent is stale. */
void reconciler_finish_sandbox_list(struct reconciler *reconciler);

/* Call this on each tick. Reports the workers that have owed an acknowledgement for too long. */
void reconciler_check_workers(struct reconciler *reconciler);

/* The supervisor's replies, for an item that is LINKING and UNLINKING respectively. */
void reconciler_on_link_ready(struct reconciler *reconciler, struct reconcile_item *item,
                              const int *listeners);
void reconciler_on_link_removed(struct reconciler *reconciler, struct reconcile_item *item);

/* Call reconciler_on_ack() only for an acknowledgement that is expected. Others are stale. */
bool reconciler_expects_ack(const struct reconcile_item *item, enum role role, uint32_t index,
                            uint64_t serial);
void reconciler_on_ack(struct reconciler *reconciler, struct reconcile_item *item, enum role role,
                       uint32_t index);

/* A worker has started or died. Either way it now knows none of its sandboxes. */
void reconciler_on_worker_change(struct reconciler *reconciler, enum role role, uint32_t index,
                                 bool is_up);

/* Whether every worker has acknowledged the sandbox as it is now. */
static inline bool reconciler_is_in_sync(const struct reconcile_item *item)
{
    return !item->outdated && !item->unacknowledged;
}
