#include "microvm/keeper/boot/launch.h"

#include <limits.h>

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "microvm/keeper/boot/boot_files.h"
#include "microvm/keeper/boot/guest_config.h"
#include "microvm/keeper/boot/kvm_probe.h"
#include "microvm/keeper/boot/snapshot_restore.h"
#include "microvm/keeper/files/transfer_job.h"
#include "microvm/keeper/rescue.h"

/* Added to the guest's memory for QEMU itself and, under emulation, its translated code. */
#define VMM_MEMORY (384 * MIB)

enum {
    VMM_THREADS = 256,
    BUBBLEWRAP_PROCESSES = 2, /* bubblewrap and the agent */
};

/* A VM is bounded by its virtual hardware, so only process isolation fails without cgroups. */
static int make_cgroups(struct keeper *keeper, struct machine_config *machine,
                        const struct config *config, struct error *error)
{
    const struct plan *spec = &keeper->spec;
    const bool is_vm = spec->isolation == ISOLATION_MICROVM;
    const struct cgroup_limits limits = {
        spec->cpu_millis, is_vm ? VMM_THREADS : spec->terms.pids + BUBBLEWRAP_PROCESSES,
        spec->memory + (is_vm ? VMM_MEMORY : 0)};

    machine->has_cgroups = cgroup_make(&(struct cgroup_host){"/proc/self", config->vm.cgroup},
                                       KEEPER_FD_HOME, machine->id, &limits, error) == 0;
    keeper->vm.lacks_cgroups = !machine->has_cgroups;
    if (!machine->has_cgroups && is_vm)
        log_line("%s", error->text);
    cgroup_enter_refuge(KEEPER_FD_HOME);
    return machine->has_cgroups || is_vm ? 0 : -EIO;
}

static int choose_accel(struct keeper *keeper, struct machine_config *machine, int image,
                        struct error *error)
{
    machine->accel = keeper->vmm == &firecracker_vmm ? ACCEL_KVM : keeper->spec.accel;
    if (machine->accel == ACCEL_AUTO &&
        kvm_probe_choose_accel(machine, image, &machine->accel, error) < 0)
        return -EIO;
    keeper->vm.accel = machine->accel;
    return 0;
}

/*
 * Chooses between a saved snapshot, the image's booted snapshot and a cold boot. A VM with a volume
 * cannot use the booted snapshot, because a device cannot be added after the boot.
 */
static int prepare_vm(struct keeper *keeper, struct machine_config *machine, int image,
                      const struct config *config, struct error *error)
{
    CLEANUP(buffer_free) struct buffer files = BUFFER_UP_TO(16 * MIB);

    if (guest_config_add_files(&keeper->request, config, &files, error) < 0 ||
        choose_accel(keeper, machine, image, error) < 0)
        return -EIO;
    keeper->vm.start = START_SNAPSHOT;
    if (keeper->spec.snapshot[0]) {
        buffer_add(&keeper->to_agent, buffer_slice(&files));
        if (work_needs_new_agent(keeper) && guest_config_add_agent(&keeper->to_agent, error) < 0)
            return -EIO;
        return snapshot_restore_saved(keeper->vmm, machine, error);
    }
    if (config->vm.boot_snapshots && keeper->spec.volume_count == 0) {
        if (snapshot_restore_booted(keeper->vmm, machine, image, buffer_slice(&files), error) == 0)
            return 0;
        log_line("there is no booted snapshot of %s: %s", keeper->spec.image, error->text);
        fd_close(&machine->state);
        fd_close(&machine->memory);
    }
    keeper->vm.start = START_COLD;
    frame_add_number(&keeper->to_agent, FRAME_PREPARE, 0, false, 1);
    buffer_add(&keeper->to_agent, buffer_slice(&files));
    return boot_files_make_initramfs(machine, image, error) < 0
               ? -EIO
               : boot_files_make_disk(machine, -1, error);
}

/* A rescue writes no file in the guest, because the guest's disk may be full. */
static int prepare_rescue(struct keeper *keeper, struct machine_config *machine,
                          const struct config *config, struct error *error)
{
    CLEANUP(fd_close)
    int image = keeper->spec.image[0] ? boot_files_open_image(machine, error) : -1;

    if ((keeper->spec.image[0] && image < 0) || rescue_take_disk(machine, error) < 0 ||
        make_cgroups(keeper, machine, config, error) < 0 ||
        boot_files_open_volumes(machine, error) < 0)
        return -EIO;
    guest_config_add_rescue(machine, &keeper->to_agent);
    if (keeper->spec.isolation == ISOLATION_PROCESS)
        return 0;
    return choose_accel(keeper, machine, image, error) < 0
               ? -EIO
               : boot_files_make_initramfs(machine, image, error);
}

static int prepare(struct keeper *keeper, struct machine_config *machine,
                   const struct config *config, struct error *error)
{
    CLEANUP(fd_close)
    int image = keeper->spec.image[0] ? boot_files_open_image(machine, error) : -1;

    if ((keeper->spec.image[0] && image < 0) || make_cgroups(keeper, machine, config, error) < 0 ||
        boot_files_open_volumes(machine, error) < 0 ||
        (keeper->vmm->take_link && keeper->vmm->take_link(machine, error) < 0))
        return -EIO;
    if (keeper->spec.isolation == ISOLATION_MICROVM)
        return prepare_vm(keeper, machine, image, config, error);
    return boot_files_make_disk(machine, -1, error) < 0
               ? -EIO
               : guest_config_add_process_sandbox(machine, &keeper->request, config,
                                                  &keeper->to_agent, error);
}

int launch_guest(struct keeper *keeper, const struct settings *settings, uid_t uid,
                 struct error *error)
{
    const struct plan *spec = &keeper->spec;
    char home[PATH_MAX];
    CLEANUP(boot_files_close)
    struct machine_config machine = {
        .spec = spec,
        .reservations = &keeper->disk_limit.reservations,
        .id = keeper->request.identity.id,
        .home = home,
        .kernel = -1,
        .initramfs = -1,
        .image = -1,
        .disk = -1,
        .volumes = {-1, -1, -1, -1},
        .link = spec->is_rescue ? -1 : KEEPER_FD_LINK,
        .address = keeper->request.address,
        .uid = uid,
        .state = -1,
        .memory = -1,
    };

    TEXT_FORMAT(home, "%s/%s/%s", settings->state_directory, role_describe(ROLE_KEEPER)->home,
                machine.id);
    keeper->vmm = spec->isolation == ISOLATION_PROCESS ? &bubblewrap_vmm
                  : spec->vmm == VMM_FIRECRACKER       ? &firecracker_vmm
                                                       : &qemu_vmm;

    const int status =
        (spec->is_rescue ? prepare_rescue : prepare)(keeper, &machine, &settings->config, error);
    keeper->disk = machine.disk;
    memcpy(keeper->volumes, machine.volumes, sizeof(keeper->volumes));
    if (status < 0)
        return -EIO;
    keeper->running.gauges = cgroup_open_gauges(KEEPER_FD_HOME);
    if (keeper->vmm->start(&machine, &keeper->running, error) < 0) {
        machine_abort_start(keeper->vmm, &keeper->running, error);
        return -EIO;
    }
    if (spec->isolation == ISOLATION_MICROVM && !spec->is_rescue)
        guest_config_add_identity(&machine, &settings->config, &keeper->to_agent);
    return 0;
}
