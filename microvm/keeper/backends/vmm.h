/* The interface to the programs that run a guest: QEMU, Firecracker and bubblewrap. */
#pragma once

#include <sys/types.h>

#include "lib/confine/cgroup.h"
#include "lib/ipc/message.h"

/* A glob of the places under /usr that may hold the host's own data. No VMM gets to see them. */
#define HOST_SETTINGS "/usr/{etc,src,local/etc,local/var,local/src}"

/*
 * What a back end needs to start a guest. Each file is a descriptor, or -1, so that the VMM needs
 * no access to Postern's directories.
 */
struct machine_config {
    const struct keeper_launch_spec *spec;
    const struct reservations *reservations;
    const char *id, *home; /* the sandbox's id, and the path of its directory */
    int kernel, initramfs, image, disk, volumes[VOLUMES_MAX];
    int link;
    char tap[16]; /* the tap's name, for a VMM that opens it itself */
    uint32_t address;
    enum vm_accel accel; /* never ACCEL_AUTO */
    uid_t uid;
    bool has_cgroups;
    bool is_verbose; /* the guest's kernel prints its notices, from its first step */

    /*
     * With `state`, the VM starts from a snapshot. It maps `memory` privately, unless it
     * `fills_memory`.
     */
    int state, memory;
    bool fills_memory; /* the VM writes to `memory`, and a loaded snapshot stays paused */
};

struct running_machine {
    pid_t pid;
    int agent;   /* a stream socket to the guest's agent */
    int console; /* output of the guest and of the VMM; it reaches its end when the VMM exits */
    struct cgroup_files cgroup_files;

    /* Private to the back ends. */
    int monitor, listener, saved_state, saved_memory;
    int init_pidfd; /* of the guest's process 1, if the VMM `runs_as_root` */
    uint64_t memory_size;
    bool fills_memory, is_paused_for_snapshot;
};

#define RUNNING_NONE                                                                               \
    ((struct running_machine){                                                                     \
        0, -1, -1, {-1, -1, -1, -1, -1, false}, -1, -1, -1, -1, .init_pidfd = -1})

/* A back end. Every call blocks, for a limited time. */
struct vmm {
    const char *program;
    bool runs_as_root; /* the keeper cannot signal it, and kills the guest's process 1 instead */

    /* Prepares the network link. Called once, as root. May be NULL. */
    int (*prepare_network)(struct machine_config *machine, struct error *error);
    /* Called as root. The guest gets no privilege on the host, and no network but its link. */
    int (*start)(const struct machine_config *machine, struct running_machine *running,
                 struct error *error);
    /* Resuming may replace `running->agent`. */
    int (*set_paused)(struct running_machine *running, bool paused, struct error *error);
    /* Saves a paused VM. If it leaves `memory` empty, `state` holds the memory too. May be NULL. */
    int (*save)(struct running_machine *running, int state, int memory, struct error *error);
};

/* boot/launch.c and the back ends list the volumes' descriptors one by one. */
_Static_assert(VOLUMES_MAX == 4, "a volume's descriptor would be 0");

extern const struct vmm qemu_vmm, firecracker_vmm, bubblewrap_vmm;

static inline unsigned machine_cpus(const struct machine_config *machine)
{
    return (machine->spec->cpu_millis + 999) / 1000;
}

/* Back ends call this in the child, before the exec. */
MUST_CHECK int machine_enter_cgroups(const struct machine_config *machine, struct error *error);

/*
 * Kills the machine and closes its descriptors, except those of the cgroup. Returns the VMM's exit
 * status as a shell shows it, or 0 if it was already stopped.
 */
int machine_stop(const struct vmm *vmm, struct running_machine *running);

/* Stops a machine that failed to start, and appends its last console line to `error`. */
void machine_abort_start(const struct vmm *vmm, struct running_machine *running,
                         struct error *error);
