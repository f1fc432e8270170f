#include "microvm/keeper/boot/launch.h"

#include <limits.h>

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "microvm/keeper/boot/guest_config.h"
#include "microvm/keeper/boot/snapshot_restore.h"
#include "microvm/keeper/boot/boot_files.h"
#include "microvm/keeper/boot/kvm_probe.h"
#include "microvm/keeper/rescue.h"
#include "microvm/keeper/files/transfer_job.h"

/* Beyond the guest's memory: QEMU itself, and when it emulates, the code that it has translated. */
#define VMM_MEMORY (384 * MIB)

enum {
    VMM_THREADS = 256,
    CELL_PROCESSES = 2, /* bubblewrap and the agent */
};

/* A VM has its sizes to hold it, and so can do without. */
static int limit(struct keeper *keeper, struct machine *machine, const struct config *config,
                 struct error *error)
{
    const struct plan *plan = &keeper->plan;
    const bool is_vm = plan->isolation == ISOLATION_MICROVM;
    const struct cgroup_limits limits = {plan->cpu_millis,
                                         is_vm ? VMM_THREADS : plan->terms.pids + CELL_PROCESSES,
                                         plan->memory + (is_vm ? VMM_MEMORY : 0)};

    machine->has_cgroups = cgroup_make(&(struct cgroup_host){"/proc/self", config->vm.cgroup},
                                       KEEPER_FD_HOME, machine->id, &limits, error) == 0;
    keeper->vm.lacks_cgroups = !machine->has_cgroups;
    if (!machine->has_cgroups && is_vm)
        log_line("%s", error->text);
    cgroup_enter_refuge(KEEPER_FD_HOME);
    return machine->has_cgroups || is_vm ? 0 : -EIO;
}

static int choose_accel(struct keeper *keeper, struct machine *machine, int image,
                        struct error *error)
{
    machine->accel = keeper->vmm == &firecracker_vmm ? ACCEL_KVM : keeper->plan.accel;
    if (machine->accel == ACCEL_AUTO && probe_accel(machine, image, &machine->accel, error) < 0)
        return -EIO;
    keeper->vm.accel = machine->accel;
    return 0;
}

/* A volume is a device, and a VM cannot be given one after its boot. */
static int prepare_vm(struct keeper *keeper, struct machine *machine, int image,
                      const struct config *config, struct error *error)
{
    CLEANUP(buffer_free) struct buffer files = BUFFER_UP_TO(16 * MIB);

    if (briefing_add_files(&keeper->request, config, &files, error) < 0 ||
        choose_accel(keeper, machine, image, error) < 0)
        return -EIO;
    keeper->vm.start = START_SNAPSHOT;
    if (keeper->plan.snapshot[0]) {
        buffer_add(&keeper->to_agent, buffer_slice(&files));
        if (work_needs_new_agent(keeper) && briefing_add_agent(&keeper->to_agent, error) < 0)
            return -EIO;
        return origin_open_snapshot(keeper->vmm, machine, error);
    }
    if (config->vm.boot_snapshots && keeper->plan.volume_count == 0) {
        if (origin_open_booted(keeper->vmm, machine, image, buffer_slice(&files), error) == 0)
            return 0;
        log_line("there is no booted snapshot of %s: %s", keeper->plan.image, error->text);
        fd_close(&machine->state);
        fd_close(&machine->memory);
    }
    keeper->vm.start = START_COLD;
    frame_add_number(&keeper->to_agent, FRAME_PREPARE, 0, false, 1);
    buffer_add(&keeper->to_agent, buffer_slice(&files));
    return outfit_make_initramfs(machine, image, error) < 0 ? -EIO
                                                            : outfit_make_disk(machine, -1, error);
}

/* It writes no file in the guest, whose disk may be full. */
static int prepare_rescue(struct keeper *keeper, struct machine *machine,
                          const struct config *config, struct error *error)
{
    CLEANUP(fd_close) int image = keeper->plan.image[0] ? outfit_open_image(machine, error) : -1;

    if ((keeper->plan.image[0] && image < 0) || rescue_take_disk(machine, error) < 0 ||
        limit(keeper, machine, config, error) < 0 || outfit_open_volumes(machine, error) < 0)
        return -EIO;
    briefing_add_rescue(machine, &keeper->to_agent);
    if (keeper->plan.isolation == ISOLATION_PROCESS)
        return 0;
    return choose_accel(keeper, machine, image, error) < 0
               ? -EIO
               : outfit_make_initramfs(machine, image, error);
}

static int prepare(struct keeper *keeper, struct machine *machine, const struct config *config,
                   struct error *error)
{
    CLEANUP(fd_close) int image = keeper->plan.image[0] ? outfit_open_image(machine, error) : -1;

    if ((keeper->plan.image[0] && image < 0) || limit(keeper, machine, config, error) < 0 ||
        outfit_open_volumes(machine, error) < 0 ||
        (keeper->vmm->take_link && keeper->vmm->take_link(machine, error) < 0))
        return -EIO;
    if (keeper->plan.isolation == ISOLATION_MICROVM)
        return prepare_vm(keeper, machine, image, config, error);
    return outfit_make_disk(machine, -1, error) < 0
               ? -EIO
               : briefing_add_cell(machine, &keeper->request, config, &keeper->to_agent, error);
}

int launch_guest(struct keeper *keeper, const struct settings *settings, uid_t uid,
                 struct error *error)
{
    const struct plan *plan = &keeper->plan;
    char home[PATH_MAX];
    CLEANUP(outfit_release)
    struct machine machine = {
        .plan = plan,
        .promises = &keeper->disk_limit.promises,
        .id = keeper->request.identity.id,
        .home = home,
        .kernel = -1,
        .initramfs = -1,
        .image = -1,
        .disk = -1,
        .volumes = {-1, -1, -1, -1},
        .link = plan->is_rescue ? -1 : KEEPER_FD_LINK,
        .address = keeper->request.address,
        .uid = uid,
        .state = -1,
        .memory = -1,
    };

    TEXT_FORMAT(home, "%s/%s/%s", settings->state_directory, role_describe(ROLE_KEEPER)->home,
                machine.id);
    keeper->vmm = plan->isolation == ISOLATION_PROCESS ? &bubblewrap_vmm
                  : plan->vmm == VMM_FIRECRACKER       ? &firecracker_vmm
                                                       : &qemu_vmm;

    const int status =
        (plan->is_rescue ? prepare_rescue : prepare)(keeper, &machine, &settings->config, error);
    keeper->disk = machine.disk;
    memcpy(keeper->volumes, machine.volumes, sizeof(keeper->volumes));
    if (status < 0)
        return -EIO;
    keeper->running.gauges = cgroup_open_gauges(KEEPER_FD_HOME);
    if (keeper->vmm->start(&machine, &keeper->running, error) < 0) {
        machine_abandon(keeper->vmm, &keeper->running, error);
        return -EIO;
    }
    if (plan->isolation == ISOLATION_MICROVM && !plan->is_rescue)
        briefing_add_identity(&machine, &settings->config, &keeper->to_agent);
    return 0;
}
