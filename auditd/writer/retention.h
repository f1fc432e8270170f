/*
 * Schedules rounds of segment maintenance (maintenance.h) on a helper thread, and orders the steps
 * of pruning:
 *
 * 1. A round reports that the oldest segment is due to be removed.
 *
 * 2. A signed prune record is added to the log, and synced.
 *
 * 3. The next round removes the segment.
 */
#pragma once

#include "auditd/writer/maintenance.h"
#include "auditd/writer/signer_client.h"

struct retention {
    struct audit_log *log;
    struct signer_client *signer;
    struct offload offload; /* a separate thread, so that compression never delays a sync */
    bool is_busy, needs_round;
    uint64_t due_ms, segments_seen;
    /* the prune record that must be synced before `report.to_prune` is removed, or 0 */
    uint64_t prune_seq;

    /* The helper thread owns these while `is_busy`. */
    struct offload_task task;
    struct maintenance_limits limits;
    uint64_t to_remove;
    struct maintenance_report new_report;

    struct maintenance_report report;
    uint64_t pruned_us;
};

/* The caller first sets `log` and `signer`. The log's `on_progress` is called after each round. */
MUST_CHECK int retention_start(struct retention *retention, struct event_base *loop);

/* Takes the next step, if one is due. Call it only while the log has nothing pending. */
void retention_advance(struct retention *retention);
