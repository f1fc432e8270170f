/* Converts the files of Debian's kernel package into the form that a VMM boots. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/error.h"

#define KERNEL_SIZE_MAX (256 * MIB)

/*
 * Appends the ELF kernel that a bzImage contains. A guest boots sooner if it need not decompress.
 */
MUST_CHECK int kernel_extract(struct slice bzimage, struct buffer *elf, struct error *error);

/*
 * Appends a cpio archive of the modules that the agent needs, named so that they sort in the order
 * of loading. `modules` is the kernel's directory below /lib/modules.
 */
MUST_CHECK int kernel_pack_modules(int modules, struct buffer *archive, struct error *error);
