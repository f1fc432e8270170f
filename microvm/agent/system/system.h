/* From the initramfs, or from bubblewrap's mounts, to a usable system. */
#pragma once

#include "microvm/agent/system/disk_limit.h"
#include "microvm/protocol/frame.h"

struct system {
    enum {
        UNDER_QEMU,
        UNDER_FIRECRACKER,
        UNDER_BUBBLEWRAP,
    } host;
    bool has_trees;           /* commands have control groups */
    int volumes[VOLUMES_MAX]; /* directories, or -1 */
    int mounts[MOUNTS_MAX];   /* the writable side of each, until the first command */
    struct disk_limits disks;
};

/* Returns the channel to the keeper. `argument` may be NULL. */
MUST_CHECK int system_start(struct system *system, const char *argument, struct error *error);

/* For FRAME_PREPARE and those after it. A failure is the end of the sandbox. */
MUST_CHECK int system_handle(struct system *system, const struct frame *frame, struct error *error);

/* The payload of FRAME_PONG. */
unsigned system_measure_load(const struct system *system);
