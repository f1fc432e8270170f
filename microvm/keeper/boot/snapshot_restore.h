/* Starting from a snapshot: a user's, or the booted one that each image keeps. As root. */
#pragma once

#include "microvm/keeper/backends/vmm.h"

/* Each gives the machine its `state`, its `memory` and a disk. */
MUST_CHECK int snapshot_restore_saved(const struct vmm *vmm, struct machine_config *machine,
                                      struct error *error);
/* Makes it if there is none that fits. `files` are the frames that it is to have been sent. */
MUST_CHECK int snapshot_restore_booted(const struct vmm *vmm, struct machine_config *machine,
                                       int image, struct slice files, struct error *error);
