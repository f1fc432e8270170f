/* Admission control: whether the quotas and the disk have room for a new sandbox. */
#pragma once

#include "control/sandbox/sandbox.h"
#include "control/sandbox/spec.h"

enum {
    CAPACITY_NAMES_MAX = 10,
    CAPACITY_NAMES_SIZE = CAPACITY_NAMES_MAX * (SANDBOX_NAME_MAX + 2) + 64,
};

/*
 * Fails with -EDQUOT if there is no room, with the reason REASON_DISK_FULL if the gateway's disk is
 * full. `kept` then lists sandboxes that are kept for their work, and whose removal would help. If
 * `viewer` is not "", the list has only that tenant's sandboxes.
 */
MUST_CHECK int capacity_check(struct sandbox_registry *registry, const struct sandbox_spec *spec,
                              const char *viewer, struct buffer *kept, struct error *error);

/*
 * Finds an evictable sandbox that holds the name, a volume or the room that `spec` needs, or NULL.
 */
struct sandbox *capacity_find_evictable(struct sandbox_registry *registry,
                                        const struct sandbox_spec *spec);
