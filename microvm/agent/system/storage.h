/* The guest's file systems: its root, its volumes and its read-only mounts. */
#pragma once

#include "lib/base/cursor.h"
#include "microvm/agent/system/system.h"

/* /dev, /proc and /sys. */
MUST_CHECK int storage_mount_kernel_filesystems(struct error *error);
/* Lays the VM's disk over its image, and leaves the initramfs for that. */
MUST_CHECK int storage_mount_root(struct guest_system *system, struct error *error);
/* Has what a VM writes reach its disk in seconds, so that a crash loses little. */
void storage_shorten_writeback(void);

/* For the payloads of FRAME_VOLUME and FRAME_MOUNT. */
MUST_CHECK int storage_attach_volume(struct guest_system *system, struct cursor *payload,
                                     struct error *error);
MUST_CHECK int storage_attach_mount(struct guest_system *system, struct cursor *payload,
                                    struct error *error);

/* After this no mount can be filled. */
void storage_close_writable_mounts(struct guest_system *system);
/* Each returns false if a write has been lost, as when the host's disk is full. */
bool storage_sync_root(const struct guest_system *system);
bool storage_sync_volumes(const struct guest_system *system);

/* Both are about the fullest of the root and the volumes. The use is in percent. */
bool storage_is_full(const struct guest_system *system);
unsigned storage_measure_use(const struct guest_system *system);
