/*
 * Makes the guest's file systems refuse writes that the host has no space for. The keeper computes
 * the limits (microvm/keeper/disk_limit.h).
 *
 * ext4 can withhold a number of blocks from every user, including root, and sysfs can change that
 * number at any time. A change writes nothing to the disk, so it works when the host's disk is
 * full.
 */
#pragma once

#include "lib/base/cursor.h"
#include "lib/base/error.h"
#include "lib/ipc/protocol/keeper.h"

struct limited_disk {
    int file;    /* any file on the file system, or -1 if the guest has no such disk */
    int setting; /* its EXT4_RESERVED_BLOCKS_FILE */
    uint64_t reserved, reserved_by_default; /* in blocks */
    uint64_t used_at_start;                 /* in bytes, which do not count towards the limit */
};

struct guest_disk_limits {
    struct limited_disk root, volumes[VOLUMES_MAX];
    bool host_lacks_space; /* the limits allow less than these file systems have free */
};

void disk_limits_init(struct guest_disk_limits *limits);

/* Each takes ownership of both descriptors. */
void disk_limits_add_root(struct guest_disk_limits *limits, int file, int setting);
void disk_limits_add_volume(struct guest_disk_limits *limits, unsigned number, int file,
                            int setting);

/* Applies the payload of FRAME_DISK_LIMIT, and returns the number for FRAME_DISK_USE. */
uint64_t disk_limits_apply(struct guest_disk_limits *limits, struct slice payload);
