/*
 * The contract between the supervisor, the image builder, control and the keepers: inherited
 * descriptors, file names and the launch spec. A keeper outlives an upgrade, so the files and their
 * names must stay compatible.
 */
#pragma once

#include "lib/config/config.h"
#include "lib/config/host/image_files.h"

/* The descriptors that a keeper inherits. The image builder inherits the first three. */
enum keeper_descriptor {
    KEEPER_FD_SETTINGS = 3, /* a sealed struct settings */
    KEEPER_FD_IMAGES,       /* the directory of images */
    KEEPER_FD_LAUNCH_SPEC,  /* the sealed launch spec; for the builder, its job as sealed JSON */
    KEEPER_FD_LINK_MESSAGE, /* a sealed struct link_message */
    KEEPER_FD_HOME,
    KEEPER_FD_LINK,     /* a tap, or a network namespace for process isolation; none for a rescue */
    KEEPER_FD_LISTENER, /* for a rescue, the channel to control instead of a listener */
    KEEPER_FD_LOCK,     /* locked while the keeper lives, so that others can find its pid */
    KEEPER_FD_TRUST,    /* the directory of lib/tls/trust.h */
    KEEPER_FD_STORE,    /* control's directory, with the snapshots and volumes */
    KEEPER_FD_DISK_RESERVATIONS, /* the shared table of disk reservations */
    KEEPER_FD_END,
};

/* The files in a sandbox's directory. */
#define KEEPER_SOCKET "keeper.sock"
#define KEEPER_LOCK "keeper.lock"
#define KEEPER_RESCUE_LOCK "rescue.lock"
#define KEEPER_DISK "disk.ext4"
#define KEEPER_DISK_BASE "disk.base" /* the bytes of the disk that were in use at the start */

/* The files in an image's directory. The directory gets its name only once it is complete. */
#define IMAGE_MANIFEST "image.json"
#define IMAGE_PACKAGES "packages.json"
#define IMAGE_KERNEL "vmlinux"
#define IMAGE_MODULES "modules.cpio"
#define IMAGE_ROOT "root.ext4"
/* A replaced or removed image that is still needed is renamed to this prefix and its digest. */
#define IMAGE_RETIRED ".sha256:"

/*
 * A file beside the images, about the last trial of KVM. Its first line is "kvm: " or "emulated: "
 * with an explanation. The rest is for microvm/keeper/boot/kvm_probe.c.
 */
#define IMAGES_ACCEL ".accel"

/*
 * Subdirectories of control's directory. They hold a directory for each snapshot and a file for
 * each volume, named by id.
 */
#define STORE_SNAPSHOTS "snapshots"
#define STORE_VOLUMES "volumes"

/*
 * The files in a snapshot's directory. A keeper gets the first three in this order, and writes
 * them.
 */
#define SNAPSHOT_STATE "state"
#define SNAPSHOT_MEMORY "memory"
#define SNAPSHOT_DISK "disk.ext4"
#define SNAPSHOT_ADDRESS_MAP "ledger"

enum {
    IMAGE_FORMAT_VERSION = 1,
    /* Format 1's agent has no workspaces and no disk limit, and its VM's devices differ. */
    SNAPSHOT_FORMAT_VERSION = 2,
    VM_BOOT_WAIT_MS = 120000,
    STOP_SYNC_WAIT_MS = 10000,
    FIRECRACKER_CPUS_MAX = 32,
    VOLUMES_MAX = 4,
    MOUNTS_MAX = 8,
    EXECS_RUNNING_MAX = 32,
    EXECS_KEPT_MAX = 256,
};

enum isolation {
    ISOLATION_MICROVM,
    ISOLATION_PROCESS,
};

/* The runtime limits: the part of the launch spec that can change while a sandbox runs. */
struct runtime_limits {
    char name[64];
    uint64_t expires_us; /* 0 for never */
    uint64_t idle_ms;    /* the sandbox pauses after being idle this long; 0 for never */
    uint32_t pids;
    uint32_t ephemeral;  /* the sandbox ends when its first command does */
    uint32_t keeps_work; /* the disk is kept after the sandbox ends */
};

/* The launch spec in the form that a keeper gets. control/vm/launch_spec.c fills it in. */
struct keeper_launch_spec {
    uint32_t isolation; /* enum isolation */
    uint32_t vmm, accel;
    uint32_t cpu_millis;
    uint64_t memory, disk;
    char image[80];  /* the image's directory; empty for the host's own programs */
    char digest[80]; /* of the image */
    char snapshot[24];
    uint32_t snapshot_format;
    uint32_t is_rescue; /* only serve the files on a stopped sandbox's disk, with no network */
    uint32_t volume_count, mount_count;
    struct keeper_volume {
        char id[24], path[GUEST_PATH_MAX];
        uint64_t size;
    } volumes[VOLUMES_MAX];
    uint64_t volume_growth_max; /* for all the volumes together */
    char mounts[MOUNTS_MAX][GUEST_PATH_MAX];
    struct runtime_limits limits;
};

/* A valid name never starts with a dot, so it cannot name the other files beside the images. */
static inline bool image_name_is_valid(const char *name)
{
    return registry_name_is_valid(slice_of(name));
}
