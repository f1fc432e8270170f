#include "microvm/keeper/lifecycle.h"

#include "lib/base/text.h"

enum {
    HEARTBEATS_PER_HANG = 4
};

void lifecycle_init(struct lifecycle *lifecycle, const struct keeper_launch_spec *spec,
                    uint64_t hang_ms)
{
    *lifecycle = (struct lifecycle){.spec = spec, .hang_ms = hang_ms, .state = LIFECYCLE_BOOTING};
    for (size_t i = 0; i < LIFECYCLE_DEADLINE_COUNT; i++)
        lifecycle->deadlines_ms[i] = LIFECYCLE_NEVER;
    lifecycle->deadlines_ms[LIFECYCLE_DEADLINE_HEARTBEAT] = 0;
}

static bool is_paused(enum lifecycle_state state)
{
    return state == LIFECYCLE_PAUSED || state == LIFECYCLE_IDLE_PAUSED;
}

static bool is_ready_or_paused(enum lifecycle_state state)
{
    return state == LIFECYCLE_READY || is_paused(state);
}

static int fail_not_running(struct error *error)
{
    return FAIL(error, -EBUSY, "the sandbox is not running");
}

static void schedule_heartbeat(struct lifecycle *lifecycle, struct lifecycle_time now)
{
    lifecycle->deadlines_ms[LIFECYCLE_DEADLINE_HEARTBEAT] =
        now.ms + lifecycle->hang_ms / HEARTBEATS_PER_HANG;
}

static void schedule_lifetime(struct lifecycle *lifecycle, struct lifecycle_time now)
{
    const uint64_t expires_us = lifecycle->spec->limits.expires_us;
    const uint64_t left_ms = (expires_us - MIN(now.wall_us, expires_us)) / 1000;

    lifecycle->deadlines_ms[LIFECYCLE_DEADLINE_LIFETIME] =
        expires_us > 0 ? now.ms + left_ms : LIFECYCLE_NEVER;
}

/* Restarts the idle period. Only a READY guest with no jobs has one. */
static void schedule_idle(struct lifecycle *lifecycle, struct lifecycle_time now)
{
    const struct runtime_limits *limits = &lifecycle->spec->limits;
    const uint64_t idle_ms = limits->ephemeral ? EPHEMERAL_IDLE_MS : limits->idle_ms;
    const bool is_idle = lifecycle->state == LIFECYCLE_READY && !lifecycle->has_jobs;

    lifecycle->deadlines_ms[LIFECYCLE_DEADLINE_IDLE] =
        is_idle && idle_ms > 0 ? now.ms + idle_ms : LIFECYCLE_NEVER;
}

static int pause_vmm(struct lifecycle *lifecycle)
{
    lifecycle->deadlines_ms[LIFECYCLE_DEADLINE_HEARTBEAT] = LIFECYCLE_NEVER;
    return LIFECYCLE_DO_PAUSE;
}

/* A paused agent could not answer, so the wait for a pong starts again. */
static int resume_vmm(struct lifecycle *lifecycle, struct lifecycle_time now)
{
    lifecycle->silent_since_ms = now.ms;
    schedule_heartbeat(lifecycle, now);
    return LIFECYCLE_DO_RESUME;
}

/* Changes to a state other than ENDED, and pauses or resumes the VMM to match. */
static int enter(struct lifecycle *lifecycle, enum lifecycle_state state, struct lifecycle_time now)
{
    const bool was_paused = is_paused(lifecycle->state);

    lifecycle->state = state;
    if (state != LIFECYCLE_SNAPSHOTTING) /* a snapshot does not count as use */
        schedule_idle(lifecycle, now);
    if (is_paused(state) == was_paused)
        return 0;
    return was_paused ? resume_vmm(lifecycle, now) : pause_vmm(lifecycle);
}

static void set_reason(struct lifecycle *lifecycle, enum reason reason, const char *detail)
{
    lifecycle->reason = reason;
    text_copy_printable(lifecycle->detail, sizeof(lifecycle->detail), slice_of(detail));
}

/* A guest that was already stopping keeps the reason for its stop. */
static int end(struct lifecycle *lifecycle, enum reason reason, const char *detail)
{
    if (lifecycle->state == LIFECYCLE_ENDED)
        return 0;
    if (lifecycle->state != LIFECYCLE_STOPPING)
        set_reason(lifecycle, reason, detail);
    lifecycle->state = LIFECYCLE_ENDED;
    for (size_t i = 0; i < LIFECYCLE_DEADLINE_COUNT; i++)
        lifecycle->deadlines_ms[i] = LIFECYCLE_NEVER;
    return LIFECYCLE_DO_END;
}

static int stop(struct lifecycle *lifecycle, enum reason reason, const char *detail,
                struct lifecycle_time now)
{
    const struct keeper_launch_spec *spec = lifecycle->spec;
    /* Under process isolation the page cache is the host's, and outlives the guest. */
    const bool needs_sync = spec->limits.keeps_work && spec->isolation == ISOLATION_MICROVM;

    if (lifecycle->state == LIFECYCLE_STOPPING)
        return 0;
    if (!needs_sync || !is_ready_or_paused(lifecycle->state))
        return end(lifecycle, reason, detail);
    set_reason(lifecycle, reason, detail);
    lifecycle->deadlines_ms[LIFECYCLE_DEADLINE_STOP] = now.ms + STOP_SYNC_WAIT_MS;
    return enter(lifecycle, LIFECYCLE_STOPPING, now) | LIFECYCLE_DO_SYNC;
}

static int handle_heartbeat(struct lifecycle *lifecycle, const struct lifecycle_event *event,
                            struct lifecycle_time now)
{
    /* A late heartbeat means that the keeper itself was blocked, most likely on the same disk. */
    const bool is_late = event->kind == LIFECYCLE_ON_TIMER &&
                         now.ms - lifecycle->last_heartbeat_ms > lifecycle->hang_ms / 2;

    if (lifecycle->awaits_pong && !is_late && event->kind == LIFECYCLE_ON_TIMER)
        return LIFECYCLE_DO_CHECK_DISK;
    lifecycle->last_heartbeat_ms = now.ms;
    schedule_heartbeat(lifecycle, now);
    if (!lifecycle->awaits_pong) {
        lifecycle->awaits_pong = true;
        lifecycle->silent_since_ms = now.ms;
        return LIFECYCLE_DO_PING;
    }
    if (is_late || event->disk_is_stalled)
        lifecycle->silent_since_ms = now.ms;

    const uint64_t silent_ms = now.ms - lifecycle->silent_since_ms;
    if (lifecycle->state == LIFECYCLE_BOOTING && silent_ms >= VM_BOOT_WAIT_MS) {
        const struct slice last_line = slice_of(event->detail);
        struct error why;

        error_format(&why, "it was not up after %d s%s%.*s", VM_BOOT_WAIT_MS / 1000,
                     last_line.size > 0 ? "; it last said: " : "", SLICE_ARGS(last_line));
        return end(lifecycle, REASON_VM_FAILED, why.text);
    }
    if (lifecycle_is_running(lifecycle) && silent_ms >= lifecycle->hang_ms)
        return end(lifecycle, REASON_GUEST_HANG, NULL);
    return 0;
}

static enum lifecycle_deadline find_next_deadline(const struct lifecycle *lifecycle)
{
    enum lifecycle_deadline next = 0;

    for (enum lifecycle_deadline each = 1; each < LIFECYCLE_DEADLINE_COUNT; each++)
        if (lifecycle->deadlines_ms[each] < lifecycle->deadlines_ms[next])
            next = each;
    return next;
}

/* A deadline that asks for a disk check stays due, so DISK_CHECKED finds the same one. */
static int handle_deadline(struct lifecycle *lifecycle, const struct lifecycle_event *event,
                           struct lifecycle_time now)
{
    const enum lifecycle_deadline next = find_next_deadline(lifecycle);

    if (lifecycle->deadlines_ms[next] > now.ms)
        return 0;
    switch (next) {
    case LIFECYCLE_DEADLINE_HEARTBEAT:
        return handle_heartbeat(lifecycle, event, now);
    case LIFECYCLE_DEADLINE_LIFETIME:
        lifecycle->deadlines_ms[next] = LIFECYCLE_NEVER;
        return stop(lifecycle, REASON_TIMEOUT, "the sandbox's lifetime is over", now);
    case LIFECYCLE_DEADLINE_IDLE:
        if (lifecycle->spec->limits.ephemeral)
            return stop(lifecycle, REASON_VM_STOPPED, "nothing has used it for a minute", now);
        return enter(lifecycle, LIFECYCLE_IDLE_PAUSED, now);
    case LIFECYCLE_DEADLINE_STOP:
        if (!lifecycle->has_synced && event->kind == LIFECYCLE_ON_TIMER)
            return LIFECYCLE_DO_CHECK_DISK;
        if (!event->disk_is_stalled)
            return end(lifecycle, REASON_NONE, NULL);
        lifecycle->deadlines_ms[next] = now.ms + STOP_SYNC_WAIT_MS;
        return 0;
    case LIFECYCLE_DEADLINE_COUNT:
        break;
    }
    return 0;
}

int lifecycle_check_snapshot(const struct lifecycle *lifecycle, struct error *error)
{
    if (lifecycle->has_jobs)
        return FAIL(error, -EBUSY,
                    "a command or a transfer is running; let it end, or start it in the background "
                    "of one that ends");
    return is_ready_or_paused(lifecycle->state) ? 0 : fail_not_running(error);
}

static int transition(struct lifecycle *lifecycle, const struct lifecycle_event *event,
                      struct lifecycle_time now, struct error *error)
{
    const enum lifecycle_state state = lifecycle->state;

    switch (event->kind) {
    case LIFECYCLE_ON_TIMER:
    case LIFECYCLE_ON_DISK_CHECKED:
        return handle_deadline(lifecycle, event, now);

    case LIFECYCLE_ON_PONG:
        lifecycle->awaits_pong = false;
        if (state != LIFECYCLE_BOOTING)
            return 0;
        schedule_lifetime(lifecycle, now);
        return enter(lifecycle, LIFECYCLE_READY, now) | LIFECYCLE_DO_FINISH_BOOT;

    case LIFECYCLE_ON_JOB_REQUEST:
    case LIFECYCLE_ON_RESUME:
        if (event->kind == LIFECYCLE_ON_JOB_REQUEST && state == LIFECYCLE_PAUSED)
            return FAIL(error, -EBUSY, "the sandbox is paused");
        if (!is_ready_or_paused(state))
            return fail_not_running(error);
        return enter(lifecycle, LIFECYCLE_READY, now);

    case LIFECYCLE_ON_PAUSE:
        if (!is_ready_or_paused(state))
            return fail_not_running(error);
        return enter(lifecycle, LIFECYCLE_PAUSED, now);

    case LIFECYCLE_ON_JOBS_CHANGED:
        lifecycle->has_jobs = event->has_jobs;
        schedule_idle(lifecycle, now);
        return 0;

    case LIFECYCLE_ON_LIMITS_CHANGED:
        if (state != LIFECYCLE_ENDED)
            schedule_lifetime(lifecycle, now);
        schedule_idle(lifecycle, now);
        return 0;

    case LIFECYCLE_ON_SNAPSHOT_BEGIN:
        if (lifecycle_check_snapshot(lifecycle, error) < 0)
            return -EBUSY;
        lifecycle->state_after_snapshot = state;
        return enter(lifecycle, LIFECYCLE_SNAPSHOTTING, now);

    case LIFECYCLE_ON_SNAPSHOT_END:
        if (state != LIFECYCLE_SNAPSHOTTING)
            return 0;
        lifecycle->state = lifecycle->state_after_snapshot;
        lifecycle->awaits_pong = false;
        lifecycle->deadlines_ms[LIFECYCLE_DEADLINE_HEARTBEAT] = LIFECYCLE_NEVER;
        return is_paused(lifecycle->state) ? 0 : resume_vmm(lifecycle, now);

    case LIFECYCLE_ON_STOP:
        return stop(lifecycle, event->reason, event->detail, now);

    case LIFECYCLE_ON_SYNCED:
        /* The guest ends from the timer, because the caller is still using the sync's job. */
        lifecycle->has_synced = true;
        if (state == LIFECYCLE_STOPPING)
            lifecycle->deadlines_ms[LIFECYCLE_DEADLINE_STOP] = now.ms;
        return 0;

    case LIFECYCLE_ON_ABORT:
        return end(lifecycle, event->reason, event->detail);

    case LIFECYCLE_ON_VMM_EXITED:
        return end(lifecycle, state == LIFECYCLE_BOOTING ? REASON_VM_FAILED : event->reason,
                   event->detail);

    case LIFECYCLE_ON_VMM_FAILED:
        /*
         * A VM that could not be resumed to sync has lost its cache, so report that, not the stop.
         */
        if (state == LIFECYCLE_STOPPING)
            set_reason(lifecycle, REASON_VMM_CRASH, event->detail);
        return end(lifecycle, REASON_VMM_CRASH, event->detail);
    }
    return 0;
}

int lifecycle_handle(struct lifecycle *lifecycle, const struct lifecycle_event *event,
                     struct lifecycle_time now, struct error *error)
{
    const enum vm_state before = lifecycle_reported_state(lifecycle);
    const int actions = transition(lifecycle, event, now, error);

    if (actions >= 0 && lifecycle_reported_state(lifecycle) != before)
        return actions | LIFECYCLE_DO_REPORT;
    return actions;
}

uint64_t lifecycle_next_deadline_ms(const struct lifecycle *lifecycle)
{
    return lifecycle->deadlines_ms[find_next_deadline(lifecycle)];
}

enum vm_state lifecycle_reported_state(const struct lifecycle *lifecycle)
{
    static const enum vm_state reported[] = {
        [LIFECYCLE_BOOTING] = VM_BOOTING, [LIFECYCLE_READY] = VM_READY,
        [LIFECYCLE_PAUSED] = VM_PAUSED,   [LIFECYCLE_IDLE_PAUSED] = VM_IDLE_PAUSED,
        [LIFECYCLE_STOPPING] = VM_READY,  [LIFECYCLE_ENDED] = VM_ENDED,
    };

    if (lifecycle->state == LIFECYCLE_SNAPSHOTTING)
        return reported[lifecycle->state_after_snapshot];
    return reported[lifecycle->state];
}
