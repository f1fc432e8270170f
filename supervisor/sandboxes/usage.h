/* Measures a sandbox's traffic, disk, CPU and memory from the host's counters, not the guest's. */
#pragma once

#include "lib/ipc/message.h"
#include "supervisor/state/memory_files.h"

/* A figure that cannot be read is zero. */
struct usage usage_measure(const struct state_directory *state,
                           const struct memory_files *memory_files, const char *id);
