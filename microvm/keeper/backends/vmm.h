/* What runs a guest: a virtual machine monitor, or bubblewrap. Each is one file. */
#pragma once

#include <sys/types.h>

#include "lib/confine/cgroup.h"
#include "lib/ipc/message.h"

/*
 * Every file comes as a descriptor, or -1, so that the VMM needs to see no directory of Postern's.
 */
struct machine_config {
    const struct plan *spec;
    const struct promises *reservations;
    const char *id, *home; /* the sandbox's, and the path of its directory */
    int kernel, initramfs, image, disk, volumes[VOLUMES_MAX];
    int link;
    char tap[16]; /* for a VMM that opens it itself */
    uint32_t address;
    enum accel accel; /* never ACCEL_AUTO */
    uid_t uid;
    bool has_cgroups;

    /* With `state` it starts from a snapshot. It only reads `memory`, unless it `fills_memory`. */
    int state, memory;
    bool fills_memory; /* then a snapshot is loaded and not run */
};

struct running_machine {
    pid_t pid;
    int agent;   /* a stream socket */
    int console; /* the guest's, and what the VMM itself says; it ends with the VMM */
    struct cgroup_gauges gauges;

    /* The back end's own. */
    int monitor, listener, saved_state, saved_memory;
    int init_pidfd; /* a pidfd, where the VMM is root */
    bool fills_memory;
};

#define RUNNING_NONE                                                                               \
    ((struct running_machine){0, -1, -1, {-1, -1, -1, -1, -1, false}, -1, -1, -1, -1, -1, false})

/* All calls block, for a limited time. */
struct vmm {
    const char *program;
    bool runs_as_root; /* it cannot be signalled, and ends with its first process */

    /* As root, once. May be NULL. */
    int (*take_link)(struct machine_config *machine, struct error *error);
    /* As root. The guest's side has no privilege, and no network but its link. */
    int (*start)(const struct machine_config *machine, struct running_machine *running,
                 struct error *error);
    /* May replace `agent`. */
    int (*set_paused)(struct running_machine *running, bool paused, struct error *error);
    /* Of a paused machine; may be NULL. If `memory` stays empty, `state` has it all. */
    int (*save)(struct running_machine *running, int state, int memory, struct error *error);
};

/* launch.c and the back ends list the volumes' descriptors one by one. */
_Static_assert(VOLUMES_MAX == 4, "a volume's descriptor would be 0");

extern const struct vmm qemu_vmm, firecracker_vmm, bubblewrap_vmm;

static inline unsigned machine_cpus(const struct machine_config *machine)
{
    return (machine->spec->cpu_millis + 999) / 1000;
}

/* For back ends, in the child. */
MUST_CHECK int machine_enter_cgroups(const struct machine_config *machine, struct error *error);

/* Ends it, and closes its descriptors but the gauges. Returns its status as a shell shows it. */
int machine_stop(const struct vmm *vmm, struct running_machine *running);

/*
 * For a machine that has failed to start: adds the last of what it said to `error`, and stops it.
 */
void machine_abort_start(const struct vmm *vmm, struct running_machine *running,
                         struct error *error);
