/* Tells a guest that is silent because it waits for the host's disk from one that hangs. */
#pragma once

#include <stdbool.h>

/* Syncs a file, and so blocks for as long as the disk is frozen. That holds up this guest alone. */
bool disk_is_stalled(void);
