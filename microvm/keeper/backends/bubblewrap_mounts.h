/* Mounts the file systems of a sandbox with process isolation, in a new mount namespace. */
#pragma once

#include "microvm/keeper/backends/vmm.h"

/* Relative to the sandbox's directory. A volume's number is appended to its mount point. */
#define MOUNT_POINT_ROOT "stage/root"
#define MOUNT_POINT_VOLUME "stage/volume"

/*
 * Runs in the child, so `machine` must hold the child's descriptor numbers. On return the working
 * directory is the sandbox's, and the agent's descriptors for its disks are in place.
 */
MUST_CHECK int bubblewrap_mounts_prepare(const struct machine_config *machine, struct error *error);
