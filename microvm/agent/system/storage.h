/* Mounts, syncs and measures the guest's file systems: root, volumes and read-only mounts. */
#pragma once

#include "lib/base/cursor.h"
#include "microvm/agent/system/system.h"

/* /dev, /proc and /sys. */
MUST_CHECK int storage_mount_kernel_filesystems(struct error *error);
/* Mounts an overlay of the VM's disk on its image, and switches root to it from the initramfs. */
MUST_CHECK int storage_mount_root(struct guest_system *system, struct error *error);
/* Makes the kernel write dirty pages within seconds, so that a crash loses little. */
void storage_shorten_writeback(void);

/* These handle FRAME_VOLUME and FRAME_MOUNT. */
MUST_CHECK int storage_attach_volume(struct guest_system *system, struct cursor *payload,
                                     struct error *error);
MUST_CHECK int storage_attach_mount(struct guest_system *system, struct cursor *payload,
                                    struct error *error);

/* Closes the writable side of each read-only mount, so that no transfer can fill it any more. */
void storage_close_writable_mounts(struct guest_system *system);
/* Each returns false if a write has been lost, as when the host's disk is full. */
bool storage_sync_root(const struct guest_system *system);
bool storage_sync_volumes(const struct guest_system *system);

/* Both look at the root and the volumes, and describe the fullest. The use is a percentage. */
bool storage_is_full(const struct guest_system *system);
unsigned storage_measure_use(const struct guest_system *system);
