/*
 * One exporter, on a thread of its own: it reads the log from its cursor, sends in batches, and
 * moves the cursor only past what is known to have arrived. After any failure it goes back to
 * there.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "auditd/exporter/cursor.h"
#include "auditd/exporter/sink.h"
#include "lib/audit/log/walk.h"
#include "lib/ipc/audit.h"

struct pipeline_report {
    struct export_state state;
    char gap[384]; /* what it has had to pass over, if that has not been told yet */
};

struct export_pipeline {
    /* The caller's. */
    struct export_sink sink;
    int home;
    struct error setup_error; /* if it can never send */
    atomic_bool is_stopping;

    atomic_bool has_stopped;
    pthread_mutex_t lock;
    struct pipeline_report report;

    /* The thread's. */
    const struct export_sink_ops *ops;
    struct log_walk walk;
    struct export_cursor acknowledged, sent, stored;
    uint64_t first_unconfirmed_ms, stored_ms;
    size_t batch_size, batch_size_max;
    struct {
        uint64_t first_seq, count;
        bool has_only_gap_alerts; /* whose loss raises no further one */
    } batch;
    struct {
        uint64_t first_seq, last_seq, since_ms;
    } refused; /* a run of records that were left out, and have not been told of yet */
    unsigned retry_ms;
};

MUST_CHECK int pipeline_start(struct export_pipeline *pipeline);
struct pipeline_report pipeline_take_report(struct export_pipeline *pipeline);
