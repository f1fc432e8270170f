/*
 * Holds a sandbox to its share of the host's disk (lib/base/space.h).
 *
 * A guest's disks are sparse files, so they promise more room than the host may have. A write that
 * the host cannot store is lost after the guest has accepted it. The keeper therefore tells the
 * agent how much the guest may hold, and the guest's own file systems refuse the rest with ENOSPC.
 * A guest's root can undo that, so a sandbox that keeps growing well past its share is stopped.
 */
#pragma once

#include "lib/base/loop.h"

struct keeper;

struct disk_limit {
    struct timer check;
    uint64_t volumes_at_start;        /* only their growth counts against the share */
    uint64_t root_told, volumes_told; /* the maxima that the agent has */
    uint64_t tolerated;               /* what it held when it was last within bounds */
    uint64_t output_max;              /* for the kept output of all its commands */
};

/* Call it once the frames that mount the guest's file systems have been queued. */
void disk_limit_start(struct keeper *keeper);

/* Measures the host's disk again, and queues a frame for the agent if its limits have changed. */
void disk_limit_update(struct keeper *keeper);

void disk_limit_stop(struct keeper *keeper);

/* Whether the host's disk is frozen or slow, which explains a silent guest. It may block. */
bool disk_is_stalled(void);
