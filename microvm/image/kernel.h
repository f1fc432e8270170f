/* Turns the files of Debian's kernel package into what a VMM boots. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/error.h"

#define KERNEL_SIZE_MAX (256 * MIB)

/* Appends the ELF file that a bzImage holds. A guest that need not unpack it starts sooner. */
MUST_CHECK int kernel_extract(struct slice bzimage, struct buffer *elf, struct error *error);

/*
 * Appends a cpio archive of the modules that the agent needs, named so that they sort in the order
 * of loading. `modules` is the kernel's directory below /lib/modules.
 */
MUST_CHECK int kernel_pack_modules(int modules, struct buffer *archive, struct error *error);
