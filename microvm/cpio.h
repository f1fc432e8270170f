/*
 * The archive format of an initramfs ("newc"). The kernel unpacks several that follow each other.
 */
#pragma once

#include <sys/types.h>

#include "lib/base/buffer.h"

/* `mode` includes the file's type. Everything belongs to root. */
void cpio_add(struct buffer *archive, const char *path, mode_t mode, struct slice contents);
void cpio_finish(struct buffer *archive);
