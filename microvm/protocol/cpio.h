/*
 * Writes the archive format of an initramfs ("newc"). The kernel unpacks concatenated archives, so
 * the keeper can append the agent to the archive of modules that the image builder made.
 */
#pragma once

#include <sys/types.h>

#include "lib/base/buffer.h"

/* `mode` includes the file's type. Every entry belongs to root. */
void cpio_add(struct buffer *archive, const char *path, mode_t mode, struct slice contents);
void cpio_finish(struct buffer *archive);
