/*
 * The few commands of the QEMU Machine Protocol that a keeper needs. Calls block. Replies are
 * searched rather than parsed, because a guest may have taken QEMU over.
 */
#pragma once

#include "lib/base/error.h"

/* `arguments` is the inside of a JSON object. `descriptor` is passed to QEMU, unless it is -1. */
MUST_CHECK int qmp_execute(int monitor, const char *command, const char *arguments, int descriptor,
                           struct error *error);

/*
 * These save the VM to an empty file, and load it from one. With `without_memory`, the stream omits
 * memory that is backed by a shared file.
 *
 * The file starts with a line such as "QEMU 7.2.22", so that a failure to load it can name the
 * version that wrote it. A file of snapshot format 1 may lack that line.
 */
MUST_CHECK int qmp_save(int monitor, int file, bool without_memory, uint64_t size_max,
                        struct error *error);
MUST_CHECK int qmp_load(int monitor, int file, bool without_memory, struct error *error);
