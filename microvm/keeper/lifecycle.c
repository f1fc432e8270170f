#include "microvm/keeper/lifecycle.h"

#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/cursor.h"
#include "lib/base/file.h"
#include "microvm/keeper/boot/guest_config.h"
#include "microvm/keeper/disk_stall.h"
#include "microvm/keeper/exec/job.h"
#include "microvm/keeper/files/transfer_job.h"
#include "microvm/keeper/guest.h"
#include "microvm/keeper/guest/agent_call.h"

enum {
    UNUSED_WAIT_MS = 60000,
    PULSES_EACH_HANG = 4,
};

static bool is_vm(const struct keeper *keeper)
{
    return keeper->spec.isolation == ISOLATION_MICROVM;
}

static void ping(struct keeper *keeper)
{
    keeper->pinged_ms = clock_now_ms();
    agent_checker_add_ping(&keeper->checker, &keeper->to_agent);
    guest_flush(keeper);
}

static void on_pulse(void *owner)
{
    struct keeper *keeper = owner;
    struct error why;

    /* The guest may be waiting for the host's disk. So may this process have been. */
    if (keeper->checker.pongs_due > 0 &&
        (clock_now_ms() - keeper->pulsed_ms > keeper->hang_ms / 2 || disk_is_stalled()))
        keeper->pinged_ms = clock_now_ms();
    keeper->pulsed_ms = clock_now_ms();

    const uint64_t waited_ms = clock_now_ms() - keeper->pinged_ms;
    timer_start(&keeper->pulse, keeper->hang_ms / PULSES_EACH_HANG);
    error_format(&why, "it was not up after %d s%s%s", VM_BOOT_WAIT_MS / 1000,
                 keeper->last_words.text[0] ? "; it last said: " : "", keeper->last_words.text);
    if (keeper->checker.pongs_due == 0)
        ping(keeper);
    else if (keeper->vm.state == VM_BOOTING && waited_ms >= VM_BOOT_WAIT_MS)
        guest_end(keeper, REASON_VM_FAILED, why.text);
    else if (keeper->vm.state == VM_READY && waited_ms >= keeper->hang_ms)
        guest_end(keeper, REASON_GUEST_HANG, NULL);
}

static void on_expiry(void *keeper)
{
    work_stop_guest(keeper, REASON_TIMEOUT, "the sandbox's lifetime is over");
}

static void on_idleness(void *owner)
{
    struct keeper *keeper = owner;

    if (keeper->spec.terms.ephemeral)
        work_stop_guest(keeper, REASON_VM_STOPPED, "nothing has used it for a minute");
    else if (keeper->vm.state == VM_READY)
        ignore_result(life_enter(keeper, VM_DOZING, &(struct error){0}));
}

void life_note_use(struct keeper *keeper)
{
    const struct terms *limits = &keeper->spec.terms;

    timer_stop(&keeper->idleness);
    if (keeper->vm.state == VM_READY && !jobs_are_running(keeper) &&
        (limits->ephemeral || limits->idle_ms > 0))
        timer_start(&keeper->idleness, limits->ephemeral ? UNUSED_WAIT_MS : limits->idle_ms);
}

static void watch_expiry(struct keeper *keeper)
{
    const uint64_t expires_us = keeper->spec.terms.expires_us;
    const uint64_t now_us = clock_wall_us();

    timer_stop(&keeper->expiry);
    if (expires_us > 0)
        timer_start(&keeper->expiry, (expires_us - MIN(now_us, expires_us)) / 1000);
}

void life_start(struct keeper *keeper)
{
    timer_init(&keeper->pulse, keeper->loop, on_pulse, keeper);
    timer_init(&keeper->expiry, keeper->loop, on_expiry, keeper);
    timer_init(&keeper->idleness, keeper->loop, on_idleness, keeper);
    disk_limit_start(keeper);
    on_pulse(keeper);
}

void life_stop(struct keeper *keeper)
{
    timer_stop(&keeper->pulse);
    timer_stop(&keeper->expiry);
    timer_stop(&keeper->idleness);
    disk_limit_stop(keeper);
}

/* Only a guest's own kernel can tell its cache from what it needs. */
static void report_load(struct keeper *keeper, struct slice told)
{
    const struct cgroup_gauges *gauges = &keeper->running.gauges;
    const uint64_t now_ms = clock_now_ms(), cpu_us = cgroup_count_cpu_us(gauges);
    const uint64_t allowed_us = (now_ms - keeper->measured_ms) * keeper->spec.cpu_millis;
    struct cursor cursor = cursor_over(told);
    struct load_message load;

    load.percents[GAUGE_CPU] =
        (uint32_t)(100 * (cpu_us - MIN(cpu_us, keeper->measured_cpu_us)) / MAX(allowed_us, 1U));
    load.percents[GAUGE_MEMORY] = cursor_u8(&cursor);
    load.percents[GAUGE_DISK] = cursor_u8(&cursor);
    if (!is_vm(keeper))
        load.percents[GAUGE_MEMORY] =
            (uint32_t)(100 * cgroup_count_memory_held(gauges) / keeper->spec.memory);
    keeper->measured_ms = now_ms;
    keeper->measured_cpu_us = cpu_us;
    channel_send(&keeper->control, MESSAGE_VM_LOAD, &load);
}

void life_note_pong(struct keeper *keeper, struct slice load)
{
    report_load(keeper, load);
    if (keeper->vm.state != VM_BOOTING)
        return;
    keeper->vm.state = VM_READY;
    keeper->last_words.text[0] = '\0';
    /* A cold VM read its clock's frame some time after that was written. */
    if (is_vm(keeper) && keeper->vm.start == START_COLD)
        guest_config_add_clock(&keeper->to_agent);
    watch_expiry(keeper);
    life_note_use(keeper);
    guest_report(keeper);
}

void life_set_terms(struct keeper *keeper, const struct terms *limits)
{
    const bool concerns_guest = limits->pids != keeper->spec.terms.pids ||
                                strcmp(limits->name, keeper->spec.terms.name) != 0;

    keeper->spec.terms = *limits;
    if (keeper->vm.state == VM_ENDED)
        return;
    if (concerns_guest)
        guest_config_add_limits(limits, &keeper->to_agent);
    guest_flush(keeper);
    watch_expiry(keeper);
    life_note_use(keeper);
}

/* A VMM that does not obey is of no more use. */
static int set_paused(struct keeper *keeper, bool paused, struct error *error)
{
    if (keeper->vmm->set_paused(&keeper->running, paused, error) < 0 ||
        (!paused && guest_attach(keeper) < 0)) {
        guest_end(keeper, REASON_VMM_CRASH, error->text);
        return -EIO;
    }
    timer_stop(&keeper->pulse);
    if (paused)
        return 0;
    keeper->pinged_ms = clock_now_ms();
    timer_start(&keeper->pulse, keeper->hang_ms / PULSES_EACH_HANG);
    if (is_vm(keeper))
        guest_config_add_clock(&keeper->to_agent);
    disk_limit_update(keeper);
    guest_flush(keeper);
    return 0;
}

int life_enter(struct keeper *keeper, enum vm_state state, struct error *error)
{
    const enum vm_state before = keeper->vm.state;

    if (before == VM_BOOTING || before == VM_ENDED || keeper->stopping.has_begun)
        return FAIL(error, -EBUSY, "the sandbox is not running");
    if ((state == VM_READY) != (before == VM_READY) &&
        set_paused(keeper, state != VM_READY, error) < 0)
        return -EIO;
    keeper->vm.state = state;
    life_note_use(keeper);
    if (state != before)
        guest_report(keeper);
    return 0;
}

static int write_snapshot(struct keeper *keeper, const int files[3], struct error *error)
{
    int status = keeper->vmm->save(&keeper->running, files[0], files[1], error);

    if (status == 0 && (status = fd_copy(keeper->disk, files[2])) < 0)
        return FAIL_CAUSE(error, status, "cannot copy the disk");
    return status;
}

int life_save(struct keeper *keeper, const int files[3], struct error *error)
{
    const enum vm_state state = keeper->vm.state;
    struct error later;

    if (state == VM_BOOTING || state == VM_ENDED)
        return FAIL(error, -EBUSY, "the sandbox is not running");
    if (jobs_are_running(keeper))
        return FAIL(error, -EBUSY,
                    "a command or a transfer is running; let it end, or start it in the background "
                    "of one that ends");

    /* How much of the memory is in use shows only once it has been written. */
    const uint64_t size_max = keeper->spec.memory + space_used_by(keeper->disk, "");
    const struct disk_space space =
        promises_measure_rest(&keeper->disk_limit.reservations, files[0]);
    if (space_check_share(&space, "the snapshot", size_max, error) < 0)
        return -EDQUOT;
    if (state != VM_READY && set_paused(keeper, false, error) < 0)
        return -EIO;
    frame_add_number(&keeper->to_agent, FRAME_FREEZE, 0, true, 1);

    int status = agent_call(keeper->running.agent, &keeper->checker, &keeper->to_agent,
                            &keeper->from_agent, keeper->hang_ms, error);
    if (status < 0)
        guest_end(keeper, status == -EBADMSG ? REASON_BAD_AGENT : REASON_GUEST_HANG, NULL);
    if (status < 0 || set_paused(keeper, true, error) < 0)
        return -EIO;
    status = write_snapshot(keeper, files, error);
    frame_add_number(&keeper->to_agent, FRAME_FREEZE, 0, false, 1);
    if (state == VM_READY)
        ignore_result(set_paused(keeper, false, &later));
    for (size_t i = 0; status == 0 && i < 3; i++)
        if (fsync(files[i]) < 0)
            status = FAIL_ERRNO(error, "cannot write the snapshot");
    return status;
}
