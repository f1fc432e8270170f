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
 * Saves the VM to `file`, or loads it from there if `is_incoming`. With `without_memory`, the
 * stream omits memory that is backed by a shared file.
 */
MUST_CHECK int qmp_migrate(int monitor, bool is_incoming, int file, bool without_memory,
                           struct error *error);
