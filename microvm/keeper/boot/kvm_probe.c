#include "microvm/keeper/boot/kvm_probe.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "microvm/keeper/boot/boot_files.h"
#include "microvm/keeper/guest/agent_call.h"

enum {
    /* Where KVM works, the agent answers within a second. */
    PROBE_WAIT_MS = 6000
};

/* Boots a small VM and pings its agent. The VM mounts no disk and runs no user code. */
static bool boots_with_kvm(struct machine_config trial)
{
    CLEANUP(buffer_free) struct buffer out = BUFFER_UP_TO(KIB), in = BUFFER_UP_TO(MIB);
    struct running_machine running = RUNNING_NONE;
    struct error ignored;

    trial.spec = &(struct keeper_launch_spec){.cpu_millis = 1000, .memory = 256 * MIB};
    trial.accel = ACCEL_KVM;
    trial.link = -1;
    trial.has_cgroups = false;

    const bool answers = qemu_vmm.start(&trial, &running, &ignored) == 0 &&
                         agent_call(running.agent, &(struct agent_checker){0}, &out, &in,
                                    PROBE_WAIT_MS, &ignored) == 0;
    machine_stop(&qemu_vmm, &running);
    return answers;
}

int kvm_probe_choose_accel(struct machine_config *machine, int image, enum vm_accel *accel,
                           struct error *error)
{
    CLEANUP(buffer_free)
    struct buffer cached = BUFFER_UP_TO(4 * KIB), boot_id = BUFFER_UP_TO(4 * KIB);
    struct slice result, cached_boot_id;

    *accel = ACCEL_EMULATED;
    if (access("/dev/kvm", F_OK) < 0)
        return 0;

    /* With the lock, VMs that start together share one probe. */
    CLEANUP(fd_close)
    int file =
        openat(KEEPER_FD_IMAGES, IMAGES_ACCEL, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
    flock(file, LOCK_EX);
    if (file_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id", &boot_id) == 0 &&
        fd_read_all(file, &cached) == 0 &&
        slice_cut(buffer_slice(&cached), '\n', &result, &cached_boot_id) &&
        slice_equal(cached_boot_id, buffer_slice(&boot_id))) {
        *accel = slice_starts_with(result, "kvm") ? ACCEL_KVM : ACCEL_EMULATED;
        return 0;
    }
    if (boot_files_make_initramfs(machine, image, error) < 0)
        return -EIO;

    bool works = boots_with_kvm(*machine);
    if (ftruncate(file, 0) == 0)
        dprintf(file, "%s\n%.*s",
                works ? "kvm: a guest booted with it" : "emulated: a guest did not boot with KVM",
                SLICE_ARGS(buffer_slice(&boot_id)));
    *accel = works ? ACCEL_KVM : ACCEL_EMULATED;
    return 0;
}
