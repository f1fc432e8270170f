/* Saves a running or paused VM as a snapshot. boot/snapshot_restore.h starts a VM from one. */
#pragma once

#include "microvm/keeper/keeper.h"

/*
 * Blocks until the snapshot is on the disk, and leaves the guest in the state that it had. Borrows
 * `files`: the state, the memory and the disk, in the order of lib/ipc/protocol/keeper.h.
 */
MUST_CHECK int snapshot_save(struct keeper *keeper, const int files[3], struct error *error);
