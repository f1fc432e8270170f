/* Gathers a machine's files: the image's, an initramfs with the agent, its disk and its volumes. */
#pragma once

#include "microvm/keeper/backends/vmm.h"

/* Returns the image's directory. */
MUST_CHECK int boot_files_open_image(struct machine_config *machine, struct error *error);
/* Does nothing the second time. */
MUST_CHECK int boot_files_make_initramfs(struct machine_config *machine, int image,
                                         struct error *error);

/* A copy of `original`, or if that is -1 a blank one. It replaces any earlier disk. */
MUST_CHECK int boot_files_make_disk(struct machine_config *machine, int original,
                                    struct error *error);
MUST_CHECK int boot_files_open_volumes(struct machine_config *machine, struct error *error);

/* Waits for the last guest that had a disk or a volume to let go of it. */
bool boot_files_lock_disk(int disk);

/* Closes all but the link, the disk and the volumes. */
void boot_files_close(struct machine_config *machine);
