#include "microvm/keeper/keeper.h"

#include "lib/base/clock.h"
#include "lib/base/cursor.h"
#include "lib/base/text.h"
#include "microvm/keeper/boot/guest_config.h"
#include "microvm/keeper/disk_stall.h"
#include "microvm/keeper/files/transfer_job.h"
#include "microvm/keeper/guest/old_agent.h"

#define STOP_SERIALS_SIZE_MAX (64 * KIB)

enum {
    CLOCK_STEP_MIN_MS = 1000
};

static bool has_ended(const struct keeper *keeper)
{
    return keeper->lifecycle.state == LIFECYCLE_ENDED;
}

static bool is_vm(const struct keeper *keeper)
{
    return keeper->spec.isolation == ISOLATION_MICROVM;
}

/* For events that cannot be refused. If the VMM fails, the report of the end carries the error. */
static void notify(struct keeper *keeper, struct lifecycle_event event)
{
    struct error error;
    ignore_result(keeper_handle_event(keeper, &event, &error));
}

void keeper_report_state(struct keeper *keeper)
{
    const struct runtime_limits *limits = &keeper->spec.limits;
    struct vm_message report = {
        .state = lifecycle_reported_state(&keeper->lifecycle),
        .accel = keeper->guest.accel,
        .start = keeper->guest.start,
        .lacks_cgroups = keeper->guest.lacks_cgroups,
        .ended_us = keeper->ended_us,
    };

    if (has_ended(keeper)) {
        if (limits->ephemeral && !limits->keeps_work && keeper->jobs.client_count > 0)
            return;
        report.reason = keeper->lifecycle.reason;
        TEXT_COPY(report.detail, slice_of(keeper->lifecycle.detail));
    }
    jobs_list_running(&keeper->jobs, report.execs);
    channel_send(&keeper->control, MESSAGE_VM_STATE, &report);
}

/* The lifecycle's actions. */

static int fail_vmm(struct keeper *keeper, const struct error *error)
{
    notify(keeper, (struct lifecycle_event){LIFECYCLE_ON_VMM_FAILED, .detail = error->text});
    return -EIO;
}

int keeper_pause_vmm(struct keeper *keeper, struct error *error)
{
    if (keeper->guest.vmm->set_paused(&keeper->guest.running, true, error) < 0)
        return fail_vmm(keeper, error);
    return 0;
}

static int resume_vmm(struct keeper *keeper, struct error *error)
{
    struct launched_guest *guest = &keeper->guest;

    if (guest->vmm->set_paused(&guest->running, false, error) < 0 ||
        agent_connection_open(&keeper->agent, keeper->loop, guest->running.agent, error) < 0)
        return fail_vmm(keeper, error);
    if (is_vm(keeper))
        guest_config_add_clock(&keeper->agent.output);
    disk_limit_update(&keeper->disk_limit);
    agent_connection_flush(&keeper->agent);
    return 0;
}

static void finish_boot(struct keeper *keeper)
{
    console_forget_last_line(&keeper->console);
    /* The first clock frame waited in the channel while the VM booted, so the clock is behind. */
    if (is_vm(keeper) && keeper->guest.start == START_COLD) {
        guest_config_add_clock(&keeper->agent.output);
        agent_connection_flush(&keeper->agent);
    }
}

/* A guest's clock does not follow when the host's is set, or when the host wakes from sleep. */
static void follow_host_clock(struct keeper *keeper, struct lifecycle_time now)
{
    const int64_t offset_ms = (int64_t)(now.wall_us / 1000 - now.ms);

    if (llabs(offset_ms - keeper->clock_offset_ms) < CLOCK_STEP_MIN_MS)
        return;
    if (is_vm(keeper) && keeper->clock_offset_ms != 0)
        guest_config_add_clock(&keeper->agent.output);
    keeper->clock_offset_ms = offset_ms;
}

static void end_guest(struct keeper *keeper)
{
    const struct lifecycle *lifecycle = &keeper->lifecycle;

    keeper->ended_us = clock_wall_us();
    agent_connection_close(&keeper->agent);
    console_close(&keeper->console);
    launched_guest_stop(&keeper->guest);
    disk_limit_stop(&keeper->disk_limit);
    jobs_fail_all(&keeper->jobs, lifecycle->reason ? lifecycle->reason : REASON_VM_STOPPED,
                  lifecycle->detail);
}

static void reply_to_stop_requests(struct keeper *keeper)
{
    struct cursor serials = cursor_over(buffer_slice(&keeper->stop_serials));

    while (cursor_more(&serials))
        channel_send(&keeper->control, MESSAGE_KEEPER_REPLY,
                     &(struct keeper_reply_message){.serial = cursor_integer(&serials, 8)});
    buffer_free(&keeper->stop_serials);
}

static void on_synced(void *keeper)
{
    notify(keeper, (struct lifecycle_event){.kind = LIFECYCLE_ON_SYNCED});
}

static void start_final_sync(struct keeper *keeper)
{
    /* An old agent's guest syncs through a command, which the freeze would stop too. */
    if (!guest_has_old_agent(&keeper->spec))
        frame_add_number(&keeper->agent.output, FRAME_FREEZE, 0, true, 1);
    transfer_job_final_sync(&keeper->jobs, on_synced, keeper);
}

static void schedule_deadline(struct keeper *keeper, uint64_t now_ms)
{
    const uint64_t deadline_ms = lifecycle_next_deadline_ms(&keeper->lifecycle);

    if (deadline_ms == LIFECYCLE_NEVER)
        timer_stop(&keeper->deadline);
    else
        timer_start(&keeper->deadline, deadline_ms - MIN(now_ms, deadline_ms));
}

/* An action may cause further events. That is safe, because the state has already changed. */
int keeper_handle_event(struct keeper *keeper, const struct lifecycle_event *event,
                        struct error *error)
{
    const struct lifecycle_time now = {clock_now_ms(), clock_wall_us()};
    const int actions = lifecycle_handle(&keeper->lifecycle, event, now, error);

    if (actions < 0)
        return actions;
    schedule_deadline(keeper, now.ms);
    if (actions & LIFECYCLE_DO_CHECK_DISK)
        notify(keeper, (struct lifecycle_event){LIFECYCLE_ON_DISK_CHECKED, .detail = event->detail,
                                                .disk_is_stalled = disk_is_stalled()});
    if ((actions & LIFECYCLE_DO_PAUSE) && keeper_pause_vmm(keeper, error) < 0)
        return -EIO;
    if ((actions & LIFECYCLE_DO_RESUME) && resume_vmm(keeper, error) < 0)
        return -EIO;
    if (actions & LIFECYCLE_DO_PING) {
        follow_host_clock(keeper, now);
        agent_checker_add_ping(&keeper->agent.checker, &keeper->agent.output);
        agent_connection_flush(&keeper->agent);
    }
    if (actions & LIFECYCLE_DO_FINISH_BOOT)
        finish_boot(keeper);
    if (actions & LIFECYCLE_DO_END)
        end_guest(keeper);
    if (actions & LIFECYCLE_DO_REPORT)
        keeper_report_state(keeper);
    if (actions & LIFECYCLE_DO_SYNC)
        start_final_sync(keeper);
    if (actions & LIFECYCLE_DO_END) /* after the report, so that control knows of the end first */
        reply_to_stop_requests(keeper);
    return 0;
}

/* Events from control's requests. */

void keeper_stop_guest(struct keeper *keeper, enum reason reason, const char *detail)
{
    notify(keeper, (struct lifecycle_event){LIFECYCLE_ON_STOP, reason, .detail = detail});
}

void keeper_abort_guest(struct keeper *keeper, enum reason reason, const char *detail)
{
    notify(keeper, (struct lifecycle_event){LIFECYCLE_ON_ABORT, reason, .detail = detail});
}

bool keeper_reply_when_ended(struct keeper *keeper, uint64_t serial)
{
    if (has_ended(keeper))
        return false;
    buffer_add_integer(&keeper->stop_serials, serial, sizeof(serial));
    return !keeper->stop_serials.failed;
}

void keeper_set_limits(struct keeper *keeper, const struct runtime_limits *limits)
{
    const bool concerns_agent = limits->pids != keeper->spec.limits.pids ||
                                strcmp(limits->name, keeper->spec.limits.name) != 0;

    keeper->spec.limits = *limits;
    if (concerns_agent && !has_ended(keeper)) {
        guest_config_add_limits(limits, &keeper->agent.output);
        agent_connection_flush(&keeper->agent);
    }
    notify(keeper, (struct lifecycle_event){.kind = LIFECYCLE_ON_LIMITS_CHANGED});
}

/* Events from the timer, the guest and the disk limit. */

static void on_deadline(void *owner)
{
    struct keeper *keeper = owner;

    notify(keeper,
           (struct lifecycle_event){LIFECYCLE_ON_TIMER, .detail = keeper->console.last_line});
}

static void on_agent_frame(void *owner, const struct agent_frame *frame)
{
    struct keeper *keeper = owner;

    if (frame->kind == FRAME_DISK_USE) {
        disk_limit_handle_use(&keeper->disk_limit, frame->payload);
    } else if (frame->kind != FRAME_PONG) {
        jobs_handle_frame(&keeper->jobs, frame);
    } else if (keeper->agent.checker.pongs_due == 0) {
        const struct load_message load =
            load_meter_read(&keeper->load_meter, &keeper->spec, &keeper->guest.running.cgroup_files,
                            frame->payload);

        channel_send(&keeper->control, MESSAGE_VM_LOAD, &load);
        notify(keeper, (struct lifecycle_event){.kind = LIFECYCLE_ON_PONG});
    }
}

static void on_agent_violation(void *keeper)
{
    keeper_abort_guest(keeper, REASON_BAD_AGENT, NULL);
}

/* A guest that reboots, as it does after a panic, makes its VMM exit with status 0. */
static void on_console_closed(void *owner)
{
    struct keeper *keeper = owner;
    const char *last_line = keeper->console.last_line;
    const int status = machine_stop(keeper->guest.vmm, &keeper->guest.running);
    struct lifecycle_event event = {LIFECYCLE_ON_VMM_EXITED, .detail = last_line};
    struct error failure;

    if (status == 0) {
        event.reason =
            console_shows_panic(&keeper->console) ? REASON_GUEST_PANIC : REASON_VM_STOPPED;
    } else {
        const bool is_oom = cgroup_count_memory_kills(&keeper->guest.running.cgroup_files) > 0;

        error_format(&failure, "status %d%s%s", status, last_line[0] ? ": " : "", last_line);
        event.reason = is_oom ? REASON_OUT_OF_MEMORY : REASON_VMM_CRASH;
        event.detail = failure.text;
    }
    notify(keeper, event);
}

static void on_disk_overrun(void *keeper)
{
    keeper_abort_guest(keeper, REASON_DISK_FULL,
                       "it went on writing past its share of the host's disk");
}

/* Events from the jobs: see struct job_table_calls. */

static int admit_job(void *owner, struct error *error)
{
    struct keeper *keeper = owner;
    const struct lifecycle_event event = {.kind = LIFECYCLE_ON_JOB_REQUEST};
    const int status = keeper_handle_event(keeper, &event, error);

    if (status < 0)
        error->reason = has_ended(keeper) ? REASON_VM_STOPPED : REASON_BUSY;
    return status;
}

static void on_job_started(void *owner)
{
    struct keeper *keeper = owner;

    disk_limit_update(&keeper->disk_limit);
    notify(keeper, (struct lifecycle_event){LIFECYCLE_ON_JOBS_CHANGED, .has_jobs = true});
}

static void on_job_ended(void *owner)
{
    struct keeper *keeper = owner;

    notify(keeper, (struct lifecycle_event){LIFECYCLE_ON_JOBS_CHANGED,
                                            .has_jobs = jobs_are_running(&keeper->jobs)});
}

static void on_guest_unneeded(void *keeper, enum reason reason)
{
    keeper_stop_guest(keeper, reason, NULL);
}

static bool on_kill_ignored(void *owner)
{
    struct keeper *keeper = owner;

    if (!lifecycle_is_running(&keeper->lifecycle) || disk_is_stalled())
        return false;
    keeper_abort_guest(keeper, REASON_GUEST_HANG, "a command outlived its killing");
    return true;
}

static void on_client_left(void *owner)
{
    struct keeper *keeper = owner;

    if (has_ended(keeper) && keeper->spec.limits.ephemeral)
        keeper_report_state(keeper);
}

int keeper_init(struct keeper *keeper, const struct config *config, struct error *error)
{
    static const struct agent_connection_calls agent_calls = {
        .frame = on_agent_frame,
        .violation = on_agent_violation,
    };
    static const struct job_table_calls job_calls = {
        .admit = admit_job,
        .started = on_job_started,
        .ended = on_job_ended,
        .guest_unneeded = on_guest_unneeded,
        .kill_ignored = on_kill_ignored,
        .client_left = on_client_left,
    };

    lifecycle_init(&keeper->lifecycle, &keeper->spec, config->vm.hang_ms);
    timer_init(&keeper->deadline, keeper->loop, on_deadline, keeper);
    keeper->stop_serials = BUFFER_UP_TO(STOP_SERIALS_SIZE_MAX);
    agent_connection_init(&keeper->agent, &agent_calls, keeper);
    console_init(&keeper->console, on_console_closed, keeper);
    keeper->jobs = (struct job_table){
        .loop = keeper->loop,
        .spec = &keeper->spec,
        .cgroup_files = &keeper->guest.running.cgroup_files,
        .agent = &keeper->agent,
        .control = &keeper->control,
        .kill_wait_ms = config->vm.hang_ms,
        .ring_capacity = config->vm.output_max,
        .calls = &job_calls,
        .owner = keeper,
    };
    keeper->disk_limit = (struct disk_limit){
        .spec = &keeper->spec,
        .slot = keeper->request.handle.slot,
        .guest = &keeper->guest,
        .lifecycle = &keeper->lifecycle,
        .agent = &keeper->agent,
        .jobs = &keeper->jobs,
        .overrun = on_disk_overrun,
        .owner = keeper,
    };
    if (reservations_map(&keeper->disk_limit.reservations, KEEPER_FD_DISK_RESERVATIONS) < 0)
        return FAIL_MEMORY(error);
    return 0;
}

void keeper_launch(struct keeper *keeper, const struct settings *settings, uid_t uid)
{
    const struct guest_launch launch = {
        .spec = &keeper->spec,
        .request = &keeper->request,
        .settings = settings,
        .reservations = &keeper->disk_limit.reservations,
        .uid = uid,
        .frames = &keeper->agent.output,
    };
    const struct running_machine *running = &keeper->guest.running;
    struct error error;

    if (launch_guest(&launch, &keeper->guest, &error) < 0 ||
        agent_connection_open(&keeper->agent, keeper->loop, running->agent, &error) < 0 ||
        console_open(&keeper->console, keeper->loop, running->console, &error) < 0) {
        keeper_abort_guest(keeper, REASON_VM_FAILED, error.text);
        return;
    }
    disk_limit_start(&keeper->disk_limit, keeper->loop);
    on_deadline(keeper); /* sends the first ping */
    /* Write now, so that the guest sets itself up while the keeper confines itself. */
    ignore_result(stream_flush(&keeper->agent.stream, &keeper->agent.output));
}
