/* Goes from a launch spec to a running VMM: cgroups, files, snapshot or cold boot. Needs root. */
#pragma once

#include "microvm/keeper/backends/vmm.h"

struct guest_launch {
    const struct keeper_launch_spec *spec;
    const struct link_message *request;
    const struct settings *settings;
    const struct reservations *reservations;
    uid_t uid;
    struct buffer
        *frames; /* receives the frames that configure the guest, for the caller to send */
};

struct launched_guest {
    const struct vmm *vmm;
    struct running_machine running;
    int disk, volumes[VOLUMES_MAX]; /* locked until the guest is stopped */

    /* How the guest was started, for control. */
    enum vm_accel accel;
    enum vm_start start;
    bool lacks_cgroups;
};

/* Initialises `guest` even on failure, so that launched_guest_stop() can always follow. */
MUST_CHECK int launch_guest(const struct guest_launch *launch, struct launched_guest *guest,
                            struct error *error);

/* Kills the VMM, and releases the disk and the volumes. */
void launched_guest_stop(struct launched_guest *guest);
