/* What the supervisor, the image builder, control and the keepers agree on. */
#pragma once

#include "lib/config/config.h"

/* What a keeper starts with. */
enum keeper_descriptor {
    KEEPER_FD_SETTINGS = 3, /* a sealed struct settings; the image builder has this one too */
    KEEPER_FD_IMAGES,       /* the directory; and this one */
    KEEPER_FD_PLAN,         /* a sealed struct plan; for the builder, its job as sealed JSON */
    KEEPER_FD_REQUEST,      /* a sealed struct link_message */
    KEEPER_FD_HOME,
    KEEPER_FD_LINK,     /* a tap, or for process isolation a network namespace; none for a rescue */
    KEEPER_FD_LISTENER, /* for a rescue, the channel to control itself */
    KEEPER_FD_LOCK,     /* held for as long as it lives, which tells its process id */
    KEEPER_FD_TRUST,    /* the directory of lib/tls/trust.h */
    KEEPER_FD_STORE,    /* control's directory, with the snapshots and volumes */
    KEEPER_FD_PROMISES, /* lib/base/promises.h */
    KEEPER_FD_END,
};

/* In a sandbox's directory. */
#define KEEPER_SOCKET "keeper.sock"
#define KEEPER_LOCK "keeper.lock"
#define KEEPER_RESCUE_LOCK "rescue.lock"
#define KEEPER_DISK "disk.ext4"
#define KEEPER_DISK_BASE "disk.base" /* how many bytes of the disk were in use at the start */

/* In an image's directory, which has its name only once it is whole. */
#define IMAGE_DEFAULT "default"
#define IMAGE_MANIFEST "image.json"
#define IMAGE_PACKAGES "packages.json"
#define IMAGE_KERNEL "vmlinux"
#define IMAGE_MODULES "modules.cpio"
#define IMAGE_ROOT "root.ext4"
#define IMAGE_APT_SOURCES "sources.list"
#define IMAGE_NPM_REGISTRY "npm-registry" /* where its npm asks */
/* One that has lost its name is called by a dot and its digest, while anything needs it. */
#define IMAGE_RETIRED ".sha256:"

/* Beside the images: "kvm: " or "emulated: " and how that was found, then the host's boot id. */
#define IMAGES_ACCEL ".accel"

/* In control's directory: a directory for each snapshot and a file for each volume, by id. */
#define STORE_SNAPSHOTS "snapshots"
#define STORE_VOLUMES "volumes"

/* In a snapshot's directory. A keeper is given the first three in this order, to write them. */
#define SNAPSHOT_STATE "state"
#define SNAPSHOT_MEMORY "memory"
#define SNAPSHOT_DISK "disk.ext4"
#define SNAPSHOT_LEDGER "ledger"

enum {
    IMAGE_FORMAT_VERSION = 1,
    SNAPSHOT_FORMAT_VERSION = 2, /* the agent in format 1 knows no workspaces and no disk limit */
    VM_BOOT_WAIT_MS = 120000,
    STOP_SYNC_WAIT_MS = 10000,
    VOLUMES_MAX = 4,
    MOUNTS_MAX = 8,
    EXECS_AT_ONCE = 32,
    EXECS_KEPT = 256,
};

enum isolation {
    ISOLATION_MICROVM,
    ISOLATION_PROCESS,
};

/* What may change while a sandbox lives. */
struct terms {
    char name[64];
    uint64_t expires_us; /* 0 for never */
    uint64_t idle_ms;    /* after which it pauses itself; 0 for never */
    uint32_t pids;
    uint32_t ephemeral;  /* it ends with its first command */
    uint32_t keeps_work; /* its disk is wanted after its end */
};

/* How to make one. */
struct plan {
    uint32_t isolation; /* enum isolation */
    uint32_t vmm, accel;
    uint32_t cpu_millis;
    uint64_t memory, disk;
    char image[80];  /* its directory; empty for the host's own programs */
    char digest[80]; /* of the image */
    char snapshot[24];
    uint32_t snapshot_format;
    uint32_t is_rescue; /* it only serves the files on a stopped sandbox's disk, with no network */
    uint32_t volume_count, mount_count;
    struct planned_volume {
        char id[24], path[GUEST_PATH_MAX];
        uint64_t size;
    } volumes[VOLUMES_MAX];
    uint64_t volume_growth_max; /* of them all together */
    char mounts[MOUNTS_MAX][GUEST_PATH_MAX];
    struct terms terms;
};

/* It never starts with a dot, so the other files in the directory of images are safe. */
static inline bool image_name_is_valid(const char *name)
{
    return registry_is_word(slice_of(name));
}
