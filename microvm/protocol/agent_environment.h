/*
 * What the agent finds when it starts: its arguments, descriptors, devices and directories. The
 * keeper and the image builder provide them. Snapshots depend on these values, so they are a stored
 * format.
 */
#pragma once

#include "lib/ipc/protocol/keeper.h"

/* The initramfs directory of kernel modules, whose names sort in load order. */
#define AGENT_MODULES "modules"
/* The names by which the agent finds its devices. A volume's number is appended to its serial. */
#define AGENT_PORT "postern"
#define AGENT_IMAGE_SERIAL "image"
#define AGENT_DISK_SERIAL "disk"
#define AGENT_VOLUME_SERIAL "volume"
/* The agent's argument when the back end is not QEMU. */
#define AGENT_UNDER_FIRECRACKER "firecracker"
#define AGENT_UNDER_BUBBLEWRAP "bubblewrap"
/*
 * The argument for a rescue under bubblewrap. The stopped sandbox's root is at AGENT_RESCUED_ROOT.
 */
#define AGENT_RESCUING "rescue"
#define AGENT_RESCUED_ROOT "/rescued"
/*
 * The argument that runs one transfer in an ordinary process. A user and the transfer's arguments
 * follow.
 */
#define AGENT_TRANSFERRING "transfer"
/* Only root may enter it. Each read-only mount has its files in a numbered directory here. */
#define AGENT_PRIVATE_DIRECTORY "/run/postern"
/* The prefix of the console line in which the agent reports a fatal error. */
#define AGENT_FATAL_PREFIX "postern-agent: "

/* With "discard", deleting a file returns its space to the host. */
#define WRITABLE_DISK_OPTIONS "noinit_itable,discard"
/* The setting that enforces a disk limit. The argument is the name of the block device. */
#define EXT4_RESERVED_BLOCKS_FILE "/sys/fs/ext4/%s/reserved_clusters"

enum {
    AGENT_VSOCK_PORT = 1024 /* on the host; the agent connects to it under Firecracker */
};

/* The agent's descriptors under bubblewrap. For a rescue, all but the channel are /dev/null. */
enum {
    AGENT_CHANNEL_FD = 3,
    AGENT_DISK_FILE_FD,    /* an empty file on the sandbox's disk */
    AGENT_DISK_SETTING_FD, /* the disk's EXT4_RESERVED_BLOCKS_FILE */
    AGENT_VOLUME_SETTING_FDS,
    AGENT_FD_END = AGENT_VOLUME_SETTING_FDS + VOLUMES_MAX,
};
