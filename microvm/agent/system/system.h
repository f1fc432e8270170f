/* What the agent knows about the system that it runs in. */
#pragma once

#include "microvm/agent/system/disk_limit.h"
#include "microvm/protocol/frame.h"

struct guest_system {
    enum {
        UNDER_QEMU,
        UNDER_FIRECRACKER,
        UNDER_BUBBLEWRAP,
    } host;
    bool has_cgroups;         /* each command gets a cgroup */
    int volumes[VOLUMES_MAX]; /* directories, or -1 */
    int mounts[MOUNTS_MAX];   /* the writable side of each mount, until the first command */
    struct guest_disk_limits disks;
};
