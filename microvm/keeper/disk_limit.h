/*
 * Holds a sandbox to its share of the host's disk (lib/base/space.h).
 *
 * A guest's disks are sparse files, so they offer more room than the host may have, and a write
 * that the host cannot store is lost after the guest has accepted it. The keeper therefore tells
 * the agent again and again how much the guest may hold, and the guest's own file systems refuse
 * the rest with ENOSPC. The agent answers with how much it does hold, its cache included.
 *
 * The last gigabyte that is available is never promised twice (lib/base/promises.h). Room above
 * that is offered to every guest, since the limits are renewed faster than it can be filled.
 *
 * A guest's root can undo its limit, so one that keeps growing well past its share is stopped.
 */
#pragma once

#include "lib/base/loop.h"
#include "lib/base/promises.h"
#include "lib/base/slice.h"

struct keeper;

/* What a guest holds is its root disk and the growth of its volumes, in bytes. */
struct disk_limit {
    struct timer check;
    struct promises reservations;
    uint64_t volumes_at_start;

    /* The latest limit that was sent, and the part of it that is from the last gigabyte. */
    uint64_t sent, sent_headroom, sent_ms;
    uint64_t on_host_when_sent;
    bool was_busy_when_sent;
    /* The highest of each that may be in force, while the agent has not answered. */
    uint64_t granted, granted_headroom;

    uint64_t in_guest; /* as the agent last said */
    bool is_growing;   /* since the answer before */
    uint64_t on_host;  /* as last measured */
    uint64_t overhead; /* of the journals, which only the host counts */

    uint64_t stop_above; /* with its kept output */
    uint64_t output_max; /* for the kept output of all its commands */
};

/* Call it once the frames that mount the guest's file systems have been queued. */
void disk_limit_start(struct keeper *keeper);

/* Measures the host's disk again, and queues a frame for the agent. */
void disk_limit_update(struct keeper *keeper);

/* For the payload of FRAME_DISK_USE. */
void disk_limit_handle_use(struct keeper *keeper, struct slice payload);

void disk_limit_stop(struct keeper *keeper);
