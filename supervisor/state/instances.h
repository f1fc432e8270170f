/*
 * The instances of the gateway that run on one state directory. There is more than one during a
 * take-over, and while the old ones drain. Each has a number, which selects its audit rings, and
 * holds that number's lock. Every worker inherits the lock, so it is free only when all have
 * exited.
 */
#pragma once

#include "lib/base/error.h"
#include "lib/ipc/protocol/take_over.h"

/* Waits until no earlier instance is left, and returns the lock of number 0. */
MUST_CHECK int instances_lock_first(int state_directory, struct error *error);

/* Returns the lock of the lowest number that is free, which it stores in `number`. */
MUST_CHECK int instances_lock_next(int state_directory, uint32_t *number, struct error *error);

/* Returns a bit for each instance, other than `own`, that still has a process. */
uint32_t instances_find_others(int state_directory, uint32_t own);

/* Returns a new memfd with the connection_counts of each sandbox's slot. */
MUST_CHECK int instances_make_connection_counts(void);
/* Zeroes the counts that an earlier instance with this number may have left. */
MUST_CHECK int instances_clear_connection_counts(int counts, uint32_t number);
