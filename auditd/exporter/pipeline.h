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

struct feed_news {
    struct export_state state;
    char gap[384]; /* what it has had to pass over, if that has not been told yet */
};

struct feed {
    /* The caller's. */
    struct sink sink;
    int home;
    struct error obstacle; /* if it can never send */
    atomic_bool is_stopping;

    atomic_bool has_stopped;
    pthread_mutex_t lock;
    struct feed_news news;

    /* The thread's. */
    const struct sink_kind *kind;
    struct walk walk;
    struct bookmark arrived, sent, stored;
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

MUST_CHECK int feed_start(struct feed *feed);
struct feed_news feed_take_news(struct feed *feed);
