/*
 * Prepares a VM to start from a snapshot. Each function sets the machine's `state`, `memory` and
 * `disk`, and needs root.
 */
#pragma once

#include "microvm/keeper/backends/vmm.h"

/* From the user's snapshot that the launch spec names. */
MUST_CHECK int snapshot_restore_saved(const struct vmm *vmm, struct machine_config *machine,
                                      struct error *error);
/*
 * From the image's cached snapshot of a freshly booted VM, which is made first if none fits.
 * `files` are the frames that this VM is sent before it is saved.
 */
MUST_CHECK int snapshot_restore_booted(const struct vmm *vmm, struct machine_config *machine,
                                       int image, struct slice files, struct error *error);
