/* From the initramfs, or from bubblewrap's mounts, to a usable system. */
#pragma once

#include "microvm/agent/system/disk_limit.h"
#include "microvm/protocol/frame.h"

struct guest_system {
    enum {
        UNDER_QEMU,
        UNDER_FIRECRACKER,
        UNDER_BUBBLEWRAP,
    } host;
    bool has_cgroups;         /* commands have control groups */
    int volumes[VOLUMES_MAX]; /* directories, or -1 */
    int mounts[MOUNTS_MAX];   /* the writable side of each, until the first command */
    struct guest_disk_limits disks;
};

/* Returns the channel to the keeper. `argument` may be NULL. */
MUST_CHECK int setup_start(struct guest_system *system, const char *argument, struct error *error);

/* For FRAME_PREPARE and those after it. A failure is the end of the sandbox. */
MUST_CHECK int setup_handle_frame(struct guest_system *system, const struct frame *frame,
                                  struct error *error);

/* The payload of FRAME_PONG. */
unsigned setup_measure_load(const struct guest_system *system);
