/*
 * One configured exporter, running on its own thread. It reads the log from its cursor and sends
 * batches to its sink. The cursor only moves past records that the receiver is known to have, and
 * after any failure the pipeline rewinds to the cursor, so delivery is at least once.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "auditd/exporter/cursor.h"
#include "auditd/exporter/sink.h"
#include "lib/audit/log/walk.h"
#include "lib/ipc/message.h"

struct pipeline_report {
    struct export_state state;
    char gap[384]; /* describes records that were skipped; empty once taken */
};

struct export_pipeline {
    /* Set by the caller. */
    struct export_sink sink;
    int home;
    struct error setup_error; /* has text if the pipeline can never send */
    atomic_bool is_stopping;

    atomic_bool has_stopped;
    pthread_mutex_t lock;
    struct pipeline_report report;

    /* Used by the pipeline's thread only. */
    const struct export_sink_ops *ops;
    struct log_walk walk;
    struct export_cursor acknowledged, sent, stored;
    uint64_t first_unconfirmed_ms, stored_ms;
    size_t batch_size, batch_size_max;
    struct {
        uint64_t first_seq, count;
        bool has_only_gap_alerts; /* losing these raises no further gap alert */
    } batch;
    struct {
        uint64_t first_seq, last_seq, since_ms;
    } refused; /* a run of skipped records that has not been reported yet */
    unsigned retry_ms;
};

MUST_CHECK int pipeline_start(struct export_pipeline *pipeline);
/*
 * For the main thread. Returns the current state, and clears the gap so that it is reported once.
 */
struct pipeline_report pipeline_take_report(struct export_pipeline *pipeline);
