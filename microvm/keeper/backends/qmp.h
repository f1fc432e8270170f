/*
 * The few commands of QEMU's monitor that a keeper needs. Its answers are searched and not parsed,
 * since a guest may have taken QEMU over.
 */
#pragma once

#include "lib/base/error.h"

/* `arguments` are the members of a JSON object. `descriptor` goes along, unless it is -1. */
MUST_CHECK int qmp_execute(int monitor, const char *command, const char *arguments, int descriptor,
                           struct error *error);

/* With `without_memory`, memory that is shared with a file is not part of the stream. */
MUST_CHECK int qmp_migrate(int monitor, bool is_incoming, int file, bool without_memory,
                           struct error *error);
