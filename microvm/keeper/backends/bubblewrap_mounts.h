/* The file systems of a sandbox with process isolation, in a mount namespace of their own. */
#pragma once

#include "microvm/keeper/backends/vmm.h"

/* Below the sandbox's directory. A volume's is followed by its number. */
#define MOUNT_POINT_ROOT "stage/root"
#define MOUNT_POINT_VOLUME "stage/volume"

/*
 * In the child, whose descriptors the machine must name. Leaves it in the sandbox's directory, with
 * the agent's descriptors for its disks in place.
 */
MUST_CHECK int bubblewrap_mounts_prepare(const struct machine_config *machine, struct error *error);
