/*
 * Appending to the hash-chained log. Lines gather in memory, and go out in one write.
 *
 * Blocks are set aside beyond the end of the open segment, and in a spare file that will be the
 * next. So when the disk fills, the log can still take the records of the contacts that were made,
 * and those that let it be pruned.
 */
#pragma once

#include "auditd/writer/sync.h"
#include "auditd/writer/tail.h"
#include "lib/ipc/audit.h"

/* Lines are added until there is this much pending. */
#define LOG_BATCH_SIZE (256 * KIB)

struct audit_log {
    int directory;
    const struct config *config;
    struct log_tail tail;  /* `seq` and `head` are of the last line, written or pending */
    bool mid_line;         /* the last write was cut short */
    struct buffer pending; /* the lines, or the rest of them, that are not in the file yet */
    struct hasher *hasher;
    char run_id[17]; /* random, so that a log which is wiped or restored repeats no `uid` */
    struct log_counts counts;
    uint64_t segments_closed;
    uint64_t allocated; /* how far the open segment can grow, whatever else fills the disk */
    bool has_spare;

    struct log_sync sync;
    timer_handler *on_progress; /* a helper thread has finished something */
    void *owner;
};

/* The caller has set `directory`, `config`, `on_progress` and `owner`. */
MUST_CHECK int log_open(struct audit_log *log, struct event_base *loop, struct error *error);

/* Fails if the log cannot be sure of taking a batch. A few short lines may fit even then. */
MUST_CHECK int log_preallocate(struct audit_log *log);

/* Returns the line, which is valid until the next call. */
struct slice log_add(struct audit_log *log, uint64_t time_us, const struct record_view *record);
/* The same for one of auditd's own. */
struct slice log_add_internal(struct audit_log *log, uint64_t time_us, const struct record *record);

/* Returns 0 once every line is in the file. After a failure it can be called again. */
MUST_CHECK int log_write(struct audit_log *log);

/* The open segment's file has been replaced, so the next line starts another. */
void log_forget_segment(struct audit_log *log);

uint64_t log_segment_size(const struct config *config);
