/*
 * Has the guest's file systems refuse what the host has no room for (microvm/keeper/disk_limit.h).
 *
 * ext4 keeps a number of blocks back from every user, root too, which sysfs can change at any
 * time. Raising it takes no write to the disk, so it works when the host's is already full.
 */
#pragma once

#include "lib/base/cursor.h"
#include "lib/base/error.h"
#include "lib/ipc/keeper.h"

/* With discard, a deleted file gives its room back to the host. */
#define WRITABLE_DISK_OPTIONS "noinit_itable,discard"
/* With the name of the file system's device. */
#define EXT4_RESERVED_BLOCKS_FILE "/sys/fs/ext4/%s/reserved_clusters"

struct limited_disk {
    int file;    /* any on the file system, or -1 if the guest has no such disk */
    int setting; /* its EXT4_RESERVED_BLOCKS_FILE */
    uint64_t reserved, reserved_by_default; /* in blocks */
    uint64_t used_at_start;                 /* in bytes, which do not count */
};

struct guest_disk_limits {
    struct limited_disk root, volumes[VOLUMES_MAX];
    bool host_lacks_space; /* for all that these file systems have free */
};

void disk_limits_init(struct guest_disk_limits *limits);

/* Each takes both descriptors. */
void disk_limits_add_root(struct guest_disk_limits *limits, int file, int setting);
void disk_limits_add_volume(struct guest_disk_limits *limits, unsigned number, int file,
                            int setting);

/* Takes the payload of FRAME_DISK_LIMIT, and returns that of FRAME_DISK_USE. */
uint64_t disk_limits_apply(struct guest_disk_limits *limits, struct slice payload);
