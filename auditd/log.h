/* Appending to the hash-chained log. Lines gather in memory, and go out in one write. */
#pragma once

#include "auditd/tail.h"
#include "lib/base/offload.h"
#include "lib/ipc/audit.h"

struct log {
    int directory;
    const struct config *config;
    struct tail tail;      /* `seq` and `head` are of the last line, written or pending */
    bool mid_line;         /* the last write was cut short */
    struct buffer pending; /* the lines, or the rest of them, that are not in the file yet */
    struct hasher *hasher;
    char run_id[17]; /* random, so that a log which is wiped or restored repeats no `uid` */
    struct log_counts counts;
    uint64_t segments_closed;

    struct offload offload;
    struct timer sync_timer;
    size_t syncs_running;
    uint64_t synced_seq;
    timer_handler *on_progress; /* a helper thread has finished something */
    void *owner;
};

/* The caller has set `directory`, `config`, `on_progress` and `owner`. */
MUST_CHECK int log_open(struct log *log, struct event_base *loop, struct error *error);

/* Returns the line, which is valid until the next call. */
struct slice log_add(struct log *log, uint64_t time_us, const struct record_view *record);
/* The same for one of auditd's own. */
struct slice log_add_own(struct log *log, uint64_t time_us, const struct record *record);

/* Returns 0 once every line is in the file. After a failure it can be called again. */
MUST_CHECK int log_write(struct log *log);

/* What is written reaches the disk within a second or so. These have that start now, or end. */
void log_start_sync(struct log *log);
void log_sync(struct log *log);

uint64_t log_segment_size(const struct config *config);
