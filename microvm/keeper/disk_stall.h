/* Distinguishes a guest that is waiting for the host's disk from a guest that hangs. */
#pragma once

#include <stdbool.h>

/*
 * Times an fsync, and so blocks for as long as the disk is frozen. A keeper serves one guest, so no
 * other is delayed.
 */
bool disk_is_stalled(void);
