#include "microvm/keeper/probe.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/process.h"
#include "lib/base/text.h"
#include "lib/ipc/keeper.h"

enum {
    /* Where KVM works, the agent speaks within a second. */
    PROBE_WAIT_MS = 6000
};

/* The guest stops at its greeting, having touched no disk and run nobody's code. */
static bool boots_with_kvm(const struct vmm *vmm, struct machine trial)
{
    struct running_machine running;
    struct error ignored;
    char first;

    trial.accel = ACCEL_KVM;
    trial.tap = -1;
    trial.cpus = 1;
    trial.memory = 256 * MIB;
    if (vmm->start(&trial, &running, &ignored) < 0)
        return false;

    bool greeted = poll(&(struct pollfd){running.agent, POLLIN, 0}, 1, PROBE_WAIT_MS) > 0 &&
                   read(running.agent, &first, 1) == 1;
    kill(running.pid, SIGKILL);
    process_wait(running.pid);
    fd_close(&running.agent);
    fd_close(&running.console);
    return greeted;
}

enum accel probe_accel(const struct vmm *vmm, const struct machine *machine)
{
    CLEANUP(buffer_free) struct buffer known = BUFFER_UP_TO(4 * KIB), boot = BUFFER_UP_TO(4 * KIB);
    struct slice verdict, when;

    if (access("/dev/kvm", F_OK) < 0)
        return ACCEL_EMULATED;

    /* The lock has VMs that start together wait for one probe. */
    CLEANUP(fd_close)
    int file =
        openat(KEEPER_FD_IMAGES, IMAGES_ACCEL, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
    flock(file, LOCK_EX);
    if (file_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id", &boot) == 0 &&
        fd_read_all(file, &known) == 0 && slice_cut(buffer_slice(&known), '\n', &verdict, &when) &&
        slice_equal(when, buffer_slice(&boot)))
        return slice_starts_with(verdict, "kvm") ? ACCEL_KVM : ACCEL_EMULATED;

    bool works = boots_with_kvm(vmm, *machine);
    if (ftruncate(file, 0) == 0)
        dprintf(file, "%s\n%.*s",
                works ? "kvm: a guest booted with it" : "emulated: a guest did not boot with KVM",
                SLICE_ARGS(buffer_slice(&boot)));
    return works ? ACCEL_KVM : ACCEL_EMULATED;
}
