/*
 * The file of lib/base/promises.h. Keepers outlive the gateway, and those of the next one must
 * share it with them, so it is kept in /dev/shm for as long as there is any sandbox.
 */
#pragma once

#include "supervisor/supervisor.h"

#define PROMISES_FILE "promises"

/* After memory_files_open(). Without /dev/shm, the file lasts only as long as this gateway. */
MUST_CHECK int supervisor_open_promises(struct supervisor *supervisor, struct error *error);
