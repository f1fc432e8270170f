/*
 * The guest's lifecycle, as a state machine with no I/O. Events and the time go in, and actions
 * come out. keeper.c performs the actions, and runs one timer for the next deadline.
 *
 *                              BOOTING
 *                                 | first pong
 *               idle deadline     v       pause
 *     IDLE_PAUSED <------------ READY ------------> PAUSED
 *         |  |    ------------>   |   <------------   ^ |
 *         |  |    job, resume     |       resume      | |
 *         |  +--------------------|-------------------+ |
 *         |         pause         |                     |
 *         +-----------------------+---------------------+
 *                                 |  from any of the three
 *                 +---------------+----------------+
 *        snapshot |                                | stop, lifetime deadline, or the
 *                 v                                v idle deadline of an ephemeral guest
 *            SNAPSHOTTING                      STOPPING
 *        (then back to the                         | synced, or stop deadline
 *         state that it left)                      v
 *                                                ENDED
 *
 * STOPPING lets a VM write its cache to a disk that will be kept. A stop of any other guest, or of
 * one that is still booting, goes straight to ENDED. So does, from every state, an abort, an exit
 * or failure of the VMM, or a ping that stays unanswered.
 *
 * The heartbeat runs unless the guest is paused or has ended. It pings the agent four times in each
 * hang timeout. Time during which the host's disk is stalled is not held against the guest.
 */
#pragma once

#include "lib/ipc/message.h"

#define LIFECYCLE_NEVER UINT64_MAX

enum {
    EPHEMERAL_IDLE_MS = 60000 /* after which an unused ephemeral guest is stopped */
};

enum lifecycle_state {
    LIFECYCLE_BOOTING,
    LIFECYCLE_READY,
    LIFECYCLE_PAUSED,      /* by request. It refuses jobs. */
    LIFECYCLE_IDLE_PAUSED, /* by its idle deadline. A job resumes it. */
    LIFECYCLE_SNAPSHOTTING,
    LIFECYCLE_STOPPING,
    LIFECYCLE_ENDED,
};

enum lifecycle_event_kind {
    LIFECYCLE_ON_TIMER,        /* handles the earliest deadline, if that is due */
    LIFECYCLE_ON_DISK_CHECKED, /* the reply to LIFECYCLE_DO_CHECK_DISK */
    LIFECYCLE_ON_PONG,         /* the agent has answered every ping */
    LIFECYCLE_ON_JOB_REQUEST,  /* fails if no job may start */
    LIFECYCLE_ON_JOBS_CHANGED,
    LIFECYCLE_ON_LIMITS_CHANGED, /* the caller has changed the runtime limits in the spec */
    LIFECYCLE_ON_PAUSE,
    LIFECYCLE_ON_RESUME,
    LIFECYCLE_ON_SNAPSHOT_BEGIN,
    LIFECYCLE_ON_SNAPSHOT_END, /* the caller has drained the agent's channel and paused the VMM */
    LIFECYCLE_ON_STOP,         /* end the guest, and keep its work */
    LIFECYCLE_ON_SYNCED,       /* the reply to LIFECYCLE_DO_SYNC, even if the sync failed */
    LIFECYCLE_ON_ABORT,        /* end the guest now */
    LIFECYCLE_ON_VMM_EXITED,
    LIFECYCLE_ON_VMM_FAILED, /* the VMM could not pause or resume */
};

struct lifecycle_event {
    enum lifecycle_event_kind kind;
    enum reason reason; /* for STOP, ABORT and VMM_EXITED */
    /*
     * For those and VMM_FAILED. For TIMER and DISK_CHECKED, the console's last line. May be NULL.
     */
    const char *detail;
    bool disk_is_stalled; /* for DISK_CHECKED */
    bool has_jobs;        /* for JOBS_CHANGED */
};

/* The caller performs the actions in this order. */
enum lifecycle_action {
    LIFECYCLE_DO_CHECK_DISK = 1 << 0, /* probe the host's disk, and reply before any other event */
    LIFECYCLE_DO_PAUSE = 1 << 1,
    LIFECYCLE_DO_RESUME = 1 << 2,
    LIFECYCLE_DO_PING = 1 << 3,
    LIFECYCLE_DO_FINISH_BOOT = 1 << 4,
    LIFECYCLE_DO_END = 1 << 5,    /* kill the VMM, and fail the jobs */
    LIFECYCLE_DO_REPORT = 1 << 6, /* lifecycle_reported_state() has changed */
    LIFECYCLE_DO_SYNC = 1 << 7,   /* freeze the commands, and sync the guest's disks */
};

enum lifecycle_deadline {
    LIFECYCLE_DEADLINE_HEARTBEAT,
    LIFECYCLE_DEADLINE_LIFETIME,
    LIFECYCLE_DEADLINE_IDLE,
    LIFECYCLE_DEADLINE_STOP,
    LIFECYCLE_DEADLINE_COUNT,
};

struct lifecycle_time {
    uint64_t ms;      /* monotonic. All deadlines use this clock. */
    uint64_t wall_us; /* to convert the spec's time of expiry, and to set the guest's clock */
};

struct lifecycle {
    const struct keeper_launch_spec *spec;
    uint64_t hang_ms;

    enum lifecycle_state state;
    enum lifecycle_state state_after_snapshot;
    uint64_t deadlines_ms[LIFECYCLE_DEADLINE_COUNT]; /* or LIFECYCLE_NEVER */
    bool has_jobs, has_synced;

    bool awaits_pong;
    uint64_t silent_since_ms; /* when the ping was sent, or the wait was last excused */
    uint64_t last_heartbeat_ms;

    /* Why the guest is stopping, or has ended. */
    enum reason reason;
    char detail[sizeof((struct vm_message){0}.detail)];
};

/* Borrows `spec`. The first heartbeat is due at once. */
void lifecycle_init(struct lifecycle *lifecycle, const struct keeper_launch_spec *spec,
                    uint64_t hang_ms);

/*
 * Returns a mask of enum lifecycle_action. Only JOB_REQUEST, PAUSE, RESUME and SNAPSHOT_BEGIN can
 * fail: with -EBUSY, and with nothing changed.
 */
MUST_CHECK int lifecycle_handle(struct lifecycle *lifecycle, const struct lifecycle_event *event,
                                struct lifecycle_time now, struct error *error);

/* Fails as SNAPSHOT_BEGIN would. */
MUST_CHECK int lifecycle_check_snapshot(const struct lifecycle *lifecycle, struct error *error);

/* When to send LIFECYCLE_ON_TIMER, or LIFECYCLE_NEVER. Any event may change it. */
uint64_t lifecycle_next_deadline_ms(const struct lifecycle *lifecycle);

/* The state in control's terms, which have no SNAPSHOTTING or STOPPING. */
enum vm_state lifecycle_reported_state(const struct lifecycle *lifecycle);

/* Whether the guest has booted and is executing, so that its agent should answer. */
static inline bool lifecycle_is_running(const struct lifecycle *lifecycle)
{
    return lifecycle->state == LIFECYCLE_READY || lifecycle->state == LIFECYCLE_STOPPING;
}
