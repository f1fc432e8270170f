#include "microvm/keeper/boot/kvm_probe.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "microvm/keeper/boot/boot_files.h"
#include "microvm/keeper/guest/agent_checker.h"

enum {
    /* Where KVM is broken, a guest prints nothing. One that has printed may merely be slow. */
    FIRST_OUTPUT_MS = 6000,
    SILENCE_MS = 30000,
};

/* How long to emulate without a new trial, after each further hang in a row. */
static const uint64_t retry_after_ms[] = {0, 0, 60 * 1000, 10 * 60 * 1000, 60 * 60 * 1000};

/* The contents of IMAGES_ACCEL. */
struct trial_history {
    bool works;
    uint64_t hang_count, time_ms;
};

/* The console must be read all the while, or the guest stops at its next line. */
static int await_agent(const struct running_machine *running, struct error *error)
{
    CLEANUP(buffer_free) struct buffer ping = BUFFER_UP_TO(KIB);
    struct pollfd waits[] = {{running->agent, POLLIN, 0}, {running->console, POLLIN, 0}};
    const uint64_t deadline_ms = clock_now_ms() + VM_BOOT_WAIT_MS;
    char ignored[4 * KIB];

    agent_checker_add_ping(&(struct agent_checker){0}, &ping);
    ignore_result(fd_write_all(running->agent, buffer_slice(&ping)));
    for (int limit_ms = FIRST_OUTPUT_MS;
         clock_now_ms() < deadline_ms && poll(waits, ARRAY_SIZE(waits), limit_ms) > 0;
         limit_ms = SILENCE_MS) {
        const bool is_answer = waits[0].revents != 0;
        if (recv(waits[is_answer ? 0 : 1].fd, ignored, sizeof(ignored), MSG_DONTWAIT) <= 0)
            return -EPIPE;
        if (is_answer)
            return 0;
    }
    return FAIL(error, -ETIMEDOUT, "/dev/kvm opens, but a guest hangs under it");
}

/* Boots a small VM, which mounts no disk and runs no user code. A hang is -ETIMEDOUT. */
static int boot_with_kvm(struct machine_config trial, struct error *error)
{
    struct running_machine running = RUNNING_NONE;

    trial.spec = &(struct keeper_launch_spec){.cpu_millis = 1000, .memory = 256 * MIB};
    trial.accel = ACCEL_KVM;
    trial.link = -1;
    trial.has_cgroups = false;
    trial.is_verbose = true;

    int status = qemu_vmm.start(&trial, &running, error);
    if (status == 0)
        status = await_agent(&running, error);
    if (status < 0 && status != -ETIMEDOUT) {
        error_format(error, "QEMU cannot run a guest under KVM");
        machine_abort_start(&qemu_vmm, &running, error);
    }
    machine_stop(&qemu_vmm, &running);
    return status;
}

/* What happened before the host last booted does not count. */
static struct trial_history read_history(int file, struct slice boot_id)
{
    CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(4 * KIB);
    struct trial_history history = {0};
    struct slice rest, verdict, saved_boot_id, hang_count, time_ms;

    ignore_result(fd_read_all(file, &text));
    rest = buffer_slice(&text);
    if (!slice_next(&rest, '\n', &verdict) || !slice_next(&rest, '\n', &saved_boot_id) ||
        !slice_next(&rest, '\n', &hang_count) || !slice_next(&rest, '\n', &time_ms) ||
        !slice_equal(saved_boot_id, boot_id) ||
        slice_to_number(hang_count, 10, ARRAY_SIZE(retry_after_ms) - 1, &history.hang_count) < 0 ||
        slice_to_number(time_ms, 10, UINT64_MAX, &history.time_ms) < 0)
        return (struct trial_history){0};
    history.works = slice_starts_with(verdict, "kvm");
    return history;
}

int kvm_probe_choose_accel(struct machine_config *machine, int image, enum vm_accel *accel,
                           struct error *error)
{
    CLEANUP(buffer_free) struct buffer boot_id_text = BUFFER_UP_TO(4 * KIB);
    char program[PATH_MAX];
    struct error cause = {0};

    /* Without QEMU there is nothing to learn, and the launch itself reports that. */
    *accel = ACCEL_EMULATED;
    if (access("/dev/kvm", F_OK) < 0 ||
        file_find_program(qemu_vmm.program, program, sizeof(program)) < 0)
        return 0;

    /* With the lock, VMs that start together share one trial. */
    const uint64_t asked_ms = clock_now_ms();
    CLEANUP(fd_close)
    int file =
        openat(KEEPER_FD_IMAGES, IMAGES_ACCEL, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
    flock(file, LOCK_EX);
    ignore_result(file_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id", &boot_id_text));

    const struct slice boot_id = slice_trim(buffer_slice(&boot_id_text));
    const struct trial_history history = read_history(file, boot_id);
    if (history.works || asked_ms < history.time_ms + retry_after_ms[history.hang_count]) {
        *accel = history.works ? ACCEL_KVM : ACCEL_EMULATED;
        return 0;
    }
    if (boot_files_make_initramfs(machine, image, error) < 0)
        return -EIO;

    const int status = boot_with_kvm(*machine, &cause);
    const uint64_t hang_count =
        status == -ETIMEDOUT ? MIN(history.hang_count + 1, ARRAY_SIZE(retry_after_ms) - 1) : 0;
    if (ftruncate(file, 0) == 0)
        dprintf(file, "%s%s\n%.*s\n%" PRIu64 "\n%" PRIu64 "\n",
                status == 0 ? "kvm: a guest booted with it" : "emulated: ",
                status == 0 ? "" : cause.text, SLICE_ARGS(boot_id), hang_count, clock_now_ms());
    *accel = status == 0 ? ACCEL_KVM : ACCEL_EMULATED;
    return 0;
}
