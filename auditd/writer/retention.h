/*
 * When the shelf is tidied, and the order of pruning: a segment goes only once the signed record of
 * that is on the disk.
 */
#pragma once

#include "auditd/writer/maintenance.h"
#include "auditd/writer/signer_client.h"

struct retention {
    struct audit_log *log;
    struct signer_client *signer;
    struct offload offload; /* its own, so that packing delays no sync */
    bool is_busy, needs_round;
    uint64_t due_ms, segments_seen;
    uint64_t prune_seq; /* of the record that `report.surplus` waits for, or 0 */

    /* The thread's, while it is busy. */
    struct task task;
    struct maintenance_limits limits;
    uint64_t to_remove;
    struct maintenance_report new_report;

    struct maintenance_report report;
    uint64_t pruned_us;
};

/* The caller has set `log` and `sealer`. The log's `on_progress` is called after each round. */
MUST_CHECK int retention_start(struct retention *retention, struct event_base *loop);

/* Takes the next step, if one is due. Call it only while the log has nothing pending. */
void retention_advance(struct retention *retention);
