#include "microvm/keeper/boot/launch.h"

#include <limits.h>

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "microvm/keeper/boot/boot_files.h"
#include "microvm/keeper/boot/guest_config.h"
#include "microvm/keeper/boot/kvm_probe.h"
#include "microvm/keeper/boot/snapshot_restore.h"
#include "microvm/keeper/guest/old_agent.h"
#include "microvm/protocol/frame.h"

/* Added to the guest's memory for QEMU itself and, under emulation, its translated code. */
#define VMM_MEMORY (384 * MIB)

enum {
    VMM_THREADS = 256,
    BUBBLEWRAP_PROCESSES = 2, /* bubblewrap and the agent */
};

/* A VM is bounded by its virtual hardware, so only process isolation fails without cgroups. */
static int make_cgroups(const struct guest_launch *launch, struct launched_guest *guest,
                        struct machine_config *machine, struct error *error)
{
    const struct keeper_launch_spec *spec = launch->spec;
    const bool is_vm = spec->isolation == ISOLATION_MICROVM;
    const struct cgroup_host host = {"/proc/self", launch->settings->config.vm.cgroup};
    const struct cgroup_limits limits = {
        spec->cpu_millis, is_vm ? VMM_THREADS : spec->limits.pids + BUBBLEWRAP_PROCESSES,
        spec->memory + (is_vm ? VMM_MEMORY : 0)};

    machine->has_cgroups = cgroup_create(&host, KEEPER_FD_HOME, machine->id, &limits, error) == 0;
    guest->lacks_cgroups = !machine->has_cgroups;
    if (!machine->has_cgroups && is_vm)
        log_line("%s", error->text);
    cgroup_enter_keepers(KEEPER_FD_HOME);
    return machine->has_cgroups || is_vm ? 0 : -EIO;
}

static int choose_accel(struct launched_guest *guest, struct machine_config *machine, int image,
                        struct error *error)
{
    machine->accel = guest->vmm == &firecracker_vmm ? ACCEL_KVM : machine->spec->accel;
    if (machine->accel == ACCEL_AUTO &&
        kvm_probe_choose_accel(machine, image, &machine->accel, error) < 0)
        return -EIO;
    guest->accel = machine->accel;
    return 0;
}

/*
 * Chooses between a saved snapshot, the image's booted snapshot and a cold boot. A VM with a volume
 * cannot use the booted snapshot, because a device cannot be added after the boot.
 */
static int prepare_vm(const struct guest_launch *launch, struct launched_guest *guest,
                      struct machine_config *machine, int image, struct error *error)
{
    CLEANUP(buffer_free) struct buffer files = BUFFER_UP_TO(16 * MIB);
    const struct config *config = &launch->settings->config;
    const struct keeper_launch_spec *spec = launch->spec;

    if (guest_config_add_files(launch->request, config, &files, error) < 0 ||
        choose_accel(guest, machine, image, error) < 0)
        return -EIO;
    guest->start = START_SNAPSHOT;
    if (spec->snapshot[0]) {
        buffer_add(launch->frames, buffer_slice(&files));
        if (guest_has_old_agent(spec) && guest_config_add_agent(launch->frames, error) < 0)
            return -EIO;
        return snapshot_restore_saved(guest->vmm, machine, error);
    }
    if (config->vm.boot_snapshots && spec->volume_count == 0) {
        if (snapshot_restore_booted(guest->vmm, machine, image, buffer_slice(&files), error) == 0)
            return 0;
        log_line("there is no booted snapshot of %s: %s", spec->image, error->text);
        fd_close(&machine->state);
        fd_close(&machine->memory);
    }
    guest->start = START_COLD;
    frame_add_number(launch->frames, FRAME_PREPARE, 0, false, 1);
    buffer_add(launch->frames, buffer_slice(&files));
    if (boot_files_make_initramfs(machine, image, error) < 0)
        return -EIO;
    return boot_files_make_disk(machine, -1, error);
}

/* A rescue writes no file in the guest, because the guest's disk may be full. */
static int prepare_rescue(const struct guest_launch *launch, struct launched_guest *guest,
                          struct machine_config *machine, int image, struct error *error)
{
    guest_config_add_rescue(machine, launch->frames);
    if (launch->spec->isolation == ISOLATION_PROCESS)
        return 0;
    if (choose_accel(guest, machine, image, error) < 0)
        return -EIO;
    return boot_files_make_initramfs(machine, image, error);
}

static int prepare(const struct guest_launch *launch, struct launched_guest *guest,
                   struct machine_config *machine, struct error *error)
{
    const struct keeper_launch_spec *spec = launch->spec;
    CLEANUP(fd_close) int image = -1;

    if (spec->image[0] && (image = boot_files_open_image(machine, error)) < 0)
        return -EIO;
    if (spec->is_rescue && boot_files_take_over_disk(machine, error) < 0)
        return -EIO;
    if (make_cgroups(launch, guest, machine, error) < 0 ||
        boot_files_open_volumes(machine, error) < 0)
        return -EIO;
    if (spec->is_rescue)
        return prepare_rescue(launch, guest, machine, image, error);
    if (guest->vmm->prepare_network && guest->vmm->prepare_network(machine, error) < 0)
        return -EIO;
    if (spec->isolation == ISOLATION_MICROVM)
        return prepare_vm(launch, guest, machine, image, error);
    if (boot_files_make_disk(machine, -1, error) < 0)
        return -EIO;
    return guest_config_add_process_sandbox(machine, launch->request, &launch->settings->config,
                                            launch->frames, error);
}

static const struct vmm *choose_backend(const struct keeper_launch_spec *spec)
{
    if (spec->isolation == ISOLATION_PROCESS)
        return &bubblewrap_vmm;
    return spec->vmm == VMM_FIRECRACKER ? &firecracker_vmm : &qemu_vmm;
}

int launch_guest(const struct guest_launch *launch, struct launched_guest *guest,
                 struct error *error)
{
    const struct keeper_launch_spec *spec = launch->spec;
    char home[PATH_MAX];
    CLEANUP(boot_files_close)
    struct machine_config machine = {
        .spec = spec,
        .reservations = launch->reservations,
        .id = launch->request->identity.id,
        .home = home,
        .kernel = -1,
        .initramfs = -1,
        .image = -1,
        .disk = -1,
        .volumes = {-1, -1, -1, -1},
        .link = spec->is_rescue ? -1 : KEEPER_FD_LINK,
        .address = launch->request->address,
        .uid = launch->uid,
        .state = -1,
        .memory = -1,
    };

    TEXT_FORMAT(home, "%s/%s/%s", launch->settings->state_directory,
                role_describe(ROLE_KEEPER)->home, machine.id);
    *guest = (struct launched_guest){.vmm = choose_backend(spec), .running = RUNNING_NONE};

    const int status = prepare(launch, guest, &machine, error);
    guest->disk = machine.disk;
    memcpy(guest->volumes, machine.volumes, sizeof(guest->volumes));
    if (status < 0)
        return -EIO;
    guest->running.cgroup_files = cgroup_open_files(KEEPER_FD_HOME);
    if (guest->vmm->start(&machine, &guest->running, error) < 0) {
        machine_abort_start(guest->vmm, &guest->running, error);
        return -EIO;
    }
    if (spec->isolation == ISOLATION_MICROVM && !spec->is_rescue)
        guest_config_add_identity(&machine, &launch->settings->config, launch->frames);
    return 0;
}

void launched_guest_stop(struct launched_guest *guest)
{
    machine_stop(guest->vmm, &guest->running);
    fd_close(&guest->disk);
    for (size_t i = 0; i < VOLUMES_MAX; i++)
        fd_close(&guest->volumes[i]);
}
