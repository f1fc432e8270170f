/*
 * Opens or creates the files that a guest boots from: the image, an initramfs with the agent, the
 * disk and the volumes. The descriptors are stored in `machine`.
 */
#pragma once

#include "microvm/keeper/backends/vmm.h"

/* Returns the image's directory, which the caller closes. */
MUST_CHECK int boot_files_open_image(struct machine_config *machine, struct error *error);
/* Does nothing if the machine already has an initramfs. */
MUST_CHECK int boot_files_make_initramfs(struct machine_config *machine, int image,
                                         struct error *error);

/* Creates the disk as a copy of `original`, or blank if that is -1. Replaces any earlier disk. */
MUST_CHECK int boot_files_make_disk(struct machine_config *machine, int original,
                                    struct error *error);
/* Locks each volume, and formats the new ones. */
MUST_CHECK int boot_files_open_volumes(struct machine_config *machine, struct error *error);

/* For a rescue: kills what is left of the sandbox's own guest, and opens and locks its disk. */
MUST_CHECK int boot_files_take_over_disk(struct machine_config *machine, struct error *error);

/* Closes every file except the link, the disk and the volumes. */
void boot_files_close(struct machine_config *machine);
