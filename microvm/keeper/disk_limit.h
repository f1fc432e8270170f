/*
 * Holds a sandbox to its share of the host's disk (lib/storage/space.h).
 *
 * A guest's disks are sparse files, so they offer more space than the host may have. A write that
 * the host cannot store is lost after the guest has accepted it. The keeper therefore keeps sending
 * the agent a limit, and the guest's own file systems refuse the rest with ENOSPC. The agent
 * replies with the guest's use, which includes its page cache.
 *
 * The last free gigabyte is exclusive: keepers reserve their parts of it in a shared table
 * (lib/storage/reservations.h). Space beyond that is offered to every guest, because the limits are
 * renewed faster than the space can be filled.
 *
 * A guest's root user can undo the limit, so a guest that grows well past its share is stopped.
 * A rescue guest has no limit.
 */
#pragma once

#include "lib/storage/reservations.h"
#include "microvm/keeper/boot/launch.h"
#include "microvm/keeper/exec/job.h"
#include "microvm/keeper/lifecycle.h"

/* Sizes are in bytes. A guest's use is its root disk plus the growth of its volumes. */
struct disk_limit {
    /* The owner sets these, and zeroes the rest. The pointers are borrowed. */
    const struct keeper_launch_spec *spec;
    uint32_t slot; /* the sandbox's entry in `reservations` */
    struct reservations reservations;
    const struct launched_guest *guest;
    const struct lifecycle *lifecycle;
    struct agent_connection *agent;
    struct job_table *jobs;       /* whose kept output shares the disk */
    void (*overrun)(void *owner); /* must end the guest */
    void *owner;

    struct timer check;
    uint64_t volumes_at_start;

    /* The latest limit that was sent, and its part from the exclusive gigabyte. */
    uint64_t sent, sent_headroom, sent_ms;
    uint64_t use_measured_when_sent;
    bool was_busy_when_sent;
    /* The highest of each that may still be in force, until the agent replies. */
    uint64_t granted, granted_headroom;

    uint64_t use_reported; /* the use that the agent last reported */
    bool is_growing;       /* between the agent's last two reports */
    uint64_t use_measured; /* the use that the keeper last measured */
    uint64_t overhead;     /* ext4's journals, which only the host counts */

    uint64_t stop_threshold; /* for the use plus the kept output */
};

/* Call it after queueing the frames that mount the guest's file systems. */
void disk_limit_start(struct disk_limit *limit, struct event_base *loop);

/* Measures the host's disk now, and sends the agent a new limit. */
void disk_limit_update(struct disk_limit *limit);

/* Takes the payload of FRAME_DISK_USE. */
void disk_limit_handle_use(struct disk_limit *limit, struct slice payload);

/* Releases the reservation. */
void disk_limit_stop(struct disk_limit *limit);
