/*
 * Copies a sandbox's address map, in which dnsd notes the name behind each address, to and from a
 * snapshot. A clone needs the map, because its guest remembers the original's DNS answers. Failures
 * are ignored: the clone then has to look those names up again.
 */
#pragma once

#include "supervisor/state/directory.h"

/* Both borrow `file`. The second does nothing if `file` is -1 or empty. */
void address_map_save_to_snapshot(const struct state_directory *state, const char *id, int file);
void address_map_restore_from_snapshot(const struct state_directory *state, const char *id,
                                       int file);
