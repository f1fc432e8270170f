#include "microvm/keeper/lifecycle.h"
#include "tests/unit/unit.h"

enum {
    HANG_MS = 8000,
    HEARTBEAT_MS = HANG_MS / 4,
    IDLE_MS = 5000,
    START_MS = 1000000,
};

/* A lifecycle, with a simulated clock, agent and host disk. */
struct lifecycle_fixture {
    struct keeper_launch_spec spec;
    struct lifecycle lifecycle;
    uint64_t now_ms;
    bool agent_is_silent, disk_is_stalled;
    struct error error;
};

static int send_event(struct lifecycle_fixture *fixture, struct lifecycle_event event)
{
    const struct lifecycle_time now = {fixture->now_ms, fixture->now_ms * 1000};
    return lifecycle_handle(&fixture->lifecycle, &event, now, &fixture->error);
}

static int send_kind(struct lifecycle_fixture *fixture, enum lifecycle_event_kind kind)
{
    return send_event(fixture, (struct lifecycle_event){.kind = kind});
}

static int send_stop(struct lifecycle_fixture *fixture)
{
    return send_event(fixture,
                      (struct lifecycle_event){LIFECYCLE_ON_STOP, .reason = REASON_KILLED});
}

static void set_jobs(struct lifecycle_fixture *fixture, bool has_jobs)
{
    assert_ok(send_event(
        fixture, (struct lifecycle_event){LIFECYCLE_ON_JOBS_CHANGED, .has_jobs = has_jobs}));
}

/* Lets time pass as keeper.c would. Returns the actions, without pings and disk checks. */
static int advance(struct lifecycle_fixture *fixture, uint64_t ms)
{
    const uint64_t end_ms = fixture->now_ms + ms;
    int all = 0;

    for (uint64_t next_ms; (next_ms = lifecycle_next_deadline_ms(&fixture->lifecycle)) <= end_ms;) {
        struct lifecycle_event event = {LIFECYCLE_ON_TIMER, .detail = "last line"};

        fixture->now_ms = MAX(fixture->now_ms, next_ms);

        int actions = send_event(fixture, event);
        if (actions == LIFECYCLE_DO_CHECK_DISK) {
            event.kind = LIFECYCLE_ON_DISK_CHECKED;
            event.disk_is_stalled = fixture->disk_is_stalled;
            actions = send_event(fixture, event);
        }
        if (actions == LIFECYCLE_DO_PING)
            actions = fixture->agent_is_silent ? 0 : send_kind(fixture, LIFECYCLE_ON_PONG);
        all |= actions;
    }
    fixture->now_ms = end_ms;
    return all;
}

static void start(struct lifecycle_fixture *fixture, struct runtime_limits limits)
{
    *fixture = (struct lifecycle_fixture){.spec.limits = limits, .now_ms = START_MS};
    lifecycle_init(&fixture->lifecycle, &fixture->spec, HANG_MS);
}

static void boot(struct lifecycle_fixture *fixture, struct runtime_limits limits)
{
    start(fixture, limits);
    assert_int_equal(advance(fixture, 0), LIFECYCLE_DO_FINISH_BOOT | LIFECYCLE_DO_REPORT);
    assert_int_equal(fixture->lifecycle.state, LIFECYCLE_READY);
}

static void assert_ended(const struct lifecycle_fixture *fixture, int actions, enum reason reason)
{
    assert_int_equal(actions, LIFECYCLE_DO_END | LIFECYCLE_DO_REPORT);
    assert_int_equal(lifecycle_reported_state(&fixture->lifecycle), VM_ENDED);
    assert_int_equal(fixture->lifecycle.reason, reason);
    assert_true(lifecycle_next_deadline_ms(&fixture->lifecycle) == LIFECYCLE_NEVER);
}

TEST(a_booting_guest_refuses_jobs_pauses_and_snapshots)
{
    struct lifecycle_fixture fixture;

    start(&fixture, (struct runtime_limits){0});
    assert_int_equal(send_kind(&fixture, LIFECYCLE_ON_JOB_REQUEST), -EBUSY);
    assert_int_equal(send_kind(&fixture, LIFECYCLE_ON_PAUSE), -EBUSY);
    assert_int_equal(send_kind(&fixture, LIFECYCLE_ON_RESUME), -EBUSY);
    assert_int_equal(send_kind(&fixture, LIFECYCLE_ON_SNAPSHOT_BEGIN), -EBUSY);
    assert_string_equal(fixture.error.text, "the sandbox is not running");
    assert_int_equal(fixture.lifecycle.state, LIFECYCLE_BOOTING);
}

TEST(a_boot_that_times_out_quotes_the_console)
{
    struct lifecycle_fixture fixture;

    start(&fixture, (struct runtime_limits){0});
    fixture.agent_is_silent = true;
    assert_ok(advance(&fixture, VM_BOOT_WAIT_MS - 1));
    assert_ended(&fixture, advance(&fixture, 1), REASON_VM_FAILED);
    assert_string_equal(fixture.lifecycle.detail,
                        "it was not up after 120 s; it last said: last line");
}

TEST(a_vmm_that_exits_during_the_boot_is_a_failed_start)
{
    const struct lifecycle_event exited = {LIFECYCLE_ON_VMM_EXITED, .reason = REASON_GUEST_PANIC};
    struct lifecycle_fixture fixture;

    start(&fixture, (struct runtime_limits){0});
    assert_ended(&fixture, send_event(&fixture, exited), REASON_VM_FAILED);
    boot(&fixture, (struct runtime_limits){0});
    assert_ended(&fixture, send_event(&fixture, exited), REASON_GUEST_PANIC);
}

TEST(an_unanswered_ping_ends_the_guest_after_the_hang_timeout)
{
    struct lifecycle_fixture fixture;

    boot(&fixture, (struct runtime_limits){0});
    assert_ok(advance(&fixture, 10 * HANG_MS));
    fixture.agent_is_silent = true;
    assert_ok(advance(&fixture, HEARTBEAT_MS + HANG_MS - 1));
    assert_ended(&fixture, advance(&fixture, 1), REASON_GUEST_HANG);
}

TEST(a_stalled_host_disk_excuses_a_silent_guest)
{
    struct lifecycle_fixture fixture;

    boot(&fixture, (struct runtime_limits){0});
    fixture.agent_is_silent = fixture.disk_is_stalled = true;
    assert_ok(advance(&fixture, 10 * HANG_MS));
    fixture.disk_is_stalled = false;
    assert_ok(advance(&fixture, HANG_MS - 1));
    assert_ended(&fixture, advance(&fixture, 1), REASON_GUEST_HANG);
}

TEST(a_blocked_keeper_excuses_a_silent_guest)
{
    struct lifecycle_fixture fixture;

    boot(&fixture, (struct runtime_limits){0});
    fixture.agent_is_silent = true;
    assert_ok(advance(&fixture, HEARTBEAT_MS));
    fixture.now_ms += 10 * HANG_MS;
    assert_ok(advance(&fixture, HANG_MS - 1));
    assert_ended(&fixture, advance(&fixture, 1), REASON_GUEST_HANG);
}

TEST(a_paused_guest_has_no_heartbeat_and_refuses_jobs)
{
    struct lifecycle_fixture fixture;

    boot(&fixture, (struct runtime_limits){.idle_ms = IDLE_MS});
    assert_int_equal(send_kind(&fixture, LIFECYCLE_ON_PAUSE),
                     LIFECYCLE_DO_PAUSE | LIFECYCLE_DO_REPORT);
    assert_true(lifecycle_next_deadline_ms(&fixture.lifecycle) == LIFECYCLE_NEVER);
    assert_ok(send_kind(&fixture, LIFECYCLE_ON_PAUSE));
    assert_int_equal(send_kind(&fixture, LIFECYCLE_ON_JOB_REQUEST), -EBUSY);
    assert_string_equal(fixture.error.text, "the sandbox is paused");
    assert_int_equal(send_kind(&fixture, LIFECYCLE_ON_RESUME),
                     LIFECYCLE_DO_RESUME | LIFECYCLE_DO_REPORT);
    assert_int_equal(lifecycle_next_deadline_ms(&fixture.lifecycle), START_MS + HEARTBEAT_MS);
}

TEST(an_idle_guest_pauses_and_a_job_resumes_it)
{
    struct lifecycle_fixture fixture;

    boot(&fixture, (struct runtime_limits){.idle_ms = IDLE_MS});
    set_jobs(&fixture, true);
    assert_ok(advance(&fixture, 10 * IDLE_MS));
    set_jobs(&fixture, false);
    assert_ok(advance(&fixture, IDLE_MS - 1));
    assert_int_equal(advance(&fixture, 1), LIFECYCLE_DO_PAUSE | LIFECYCLE_DO_REPORT);
    assert_int_equal(lifecycle_reported_state(&fixture.lifecycle), VM_IDLE_PAUSED);
    assert_int_equal(send_kind(&fixture, LIFECYCLE_ON_JOB_REQUEST),
                     LIFECYCLE_DO_RESUME | LIFECYCLE_DO_REPORT);
}

TEST(pausing_an_idle_paused_guest_leaves_the_vmm_alone)
{
    struct lifecycle_fixture fixture;

    boot(&fixture, (struct runtime_limits){.idle_ms = IDLE_MS});
    advance(&fixture, IDLE_MS);
    assert_int_equal(send_kind(&fixture, LIFECYCLE_ON_PAUSE), LIFECYCLE_DO_REPORT);
    assert_int_equal(fixture.lifecycle.state, LIFECYCLE_PAUSED);
}

TEST(an_unused_ephemeral_guest_is_stopped)
{
    struct lifecycle_fixture fixture;

    boot(&fixture, (struct runtime_limits){.ephemeral = true, .idle_ms = IDLE_MS});
    assert_ok(advance(&fixture, EPHEMERAL_IDLE_MS - 1));
    assert_ended(&fixture, advance(&fixture, 1), REASON_VM_STOPPED);
}

TEST(the_lifetime_can_be_extended_and_runs_out_while_paused)
{
    struct lifecycle_fixture fixture;

    boot(&fixture, (struct runtime_limits){.expires_us = (START_MS + 100) * 1000ULL});
    fixture.spec.limits.expires_us += 100 * 1000;
    assert_ok(send_kind(&fixture, LIFECYCLE_ON_LIMITS_CHANGED));
    send_kind(&fixture, LIFECYCLE_ON_PAUSE);
    assert_ok(advance(&fixture, 199));
    assert_ended(&fixture, advance(&fixture, 1), REASON_TIMEOUT);
}

TEST(a_snapshot_needs_an_idle_guest_and_keeps_its_idle_deadline)
{
    struct lifecycle_fixture fixture;

    boot(&fixture, (struct runtime_limits){.idle_ms = IDLE_MS});
    set_jobs(&fixture, true);
    assert_int_equal(send_kind(&fixture, LIFECYCLE_ON_SNAPSHOT_BEGIN), -EBUSY);
    set_jobs(&fixture, false);
    assert_ok(advance(&fixture, IDLE_MS - 1));
    assert_ok(send_kind(&fixture, LIFECYCLE_ON_SNAPSHOT_BEGIN));
    assert_int_equal(fixture.lifecycle.state, LIFECYCLE_SNAPSHOTTING);
    assert_int_equal(send_kind(&fixture, LIFECYCLE_ON_SNAPSHOT_END), LIFECYCLE_DO_RESUME);
    assert_int_equal(advance(&fixture, 1), LIFECYCLE_DO_PAUSE | LIFECYCLE_DO_REPORT);
}

TEST(a_paused_guest_runs_briefly_for_a_snapshot)
{
    struct lifecycle_fixture fixture;

    boot(&fixture, (struct runtime_limits){0});
    send_kind(&fixture, LIFECYCLE_ON_PAUSE);
    assert_int_equal(send_kind(&fixture, LIFECYCLE_ON_SNAPSHOT_BEGIN), LIFECYCLE_DO_RESUME);
    assert_ok(send_kind(&fixture, LIFECYCLE_ON_SNAPSHOT_END));
    assert_int_equal(fixture.lifecycle.state, LIFECYCLE_PAUSED);
    assert_true(lifecycle_next_deadline_ms(&fixture.lifecycle) == LIFECYCLE_NEVER);
}

TEST(only_a_booted_vm_whose_disk_is_kept_syncs_before_it_ends)
{
    struct lifecycle_fixture fixture;

    boot(&fixture, (struct runtime_limits){0});
    assert_ended(&fixture, send_stop(&fixture), REASON_KILLED);

    start(&fixture, (struct runtime_limits){.keeps_work = true});
    assert_ended(&fixture, send_stop(&fixture), REASON_KILLED);

    boot(&fixture, (struct runtime_limits){.keeps_work = true});
    fixture.spec.isolation = ISOLATION_PROCESS;
    assert_ended(&fixture, send_stop(&fixture), REASON_KILLED);

    boot(&fixture, (struct runtime_limits){.keeps_work = true});
    assert_int_equal(send_stop(&fixture), LIFECYCLE_DO_SYNC);
    assert_ok(send_stop(&fixture));
    assert_int_equal(send_kind(&fixture, LIFECYCLE_ON_JOB_REQUEST), -EBUSY);
    assert_ok(send_kind(&fixture, LIFECYCLE_ON_SYNCED));
    assert_ended(&fixture, advance(&fixture, 0), REASON_KILLED);
}

TEST(a_sync_gets_more_time_only_while_the_host_disk_is_stalled)
{
    struct lifecycle_fixture fixture;

    boot(&fixture, (struct runtime_limits){.keeps_work = true});
    send_stop(&fixture);
    fixture.disk_is_stalled = true;
    assert_ok(advance(&fixture, 3 * STOP_SYNC_WAIT_MS));
    fixture.disk_is_stalled = false;
    assert_ok(advance(&fixture, STOP_SYNC_WAIT_MS - 1));
    assert_ended(&fixture, advance(&fixture, 1), REASON_KILLED);
}

TEST(a_stop_keeps_its_reason_unless_the_vm_cannot_be_resumed)
{
    const struct lifecycle_event crash = {LIFECYCLE_ON_VMM_EXITED, .reason = REASON_GUEST_PANIC};
    struct lifecycle_fixture fixture;

    boot(&fixture, (struct runtime_limits){.keeps_work = true});
    send_stop(&fixture);
    assert_ended(&fixture, send_event(&fixture, crash), REASON_KILLED);

    boot(&fixture, (struct runtime_limits){.keeps_work = true});
    send_kind(&fixture, LIFECYCLE_ON_PAUSE);
    assert_int_equal(send_stop(&fixture),
                     LIFECYCLE_DO_RESUME | LIFECYCLE_DO_REPORT | LIFECYCLE_DO_SYNC);
    assert_ended(&fixture, send_kind(&fixture, LIFECYCLE_ON_VMM_FAILED), REASON_VMM_CRASH);
}

TEST(no_event_revives_an_ended_guest)
{
    struct lifecycle_fixture fixture;

    boot(&fixture, (struct runtime_limits){.expires_us = UINT64_MAX, .idle_ms = IDLE_MS});
    send_stop(&fixture);
    for (enum lifecycle_event_kind kind = 0; kind <= LIFECYCLE_ON_VMM_FAILED; kind++) {
        assert_true(send_kind(&fixture, kind) <= 0);
        assert_int_equal(fixture.lifecycle.state, LIFECYCLE_ENDED);
        assert_int_equal(fixture.lifecycle.reason, REASON_KILLED);
        assert_true(lifecycle_next_deadline_ms(&fixture.lifecycle) == LIFECYCLE_NEVER);
    }
}
