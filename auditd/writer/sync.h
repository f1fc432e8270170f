/* Syncs the log to disk on a helper thread, and starts a rewrite after a sync has failed. */
#pragma once

#include "lib/event/offload.h"

struct audit_log;

struct log_sync {
    struct offload offload;
    struct timer timer;
    size_t tasks_running;
    uint64_t seq; /* of the last line that is known to be on the disk */
    /*
     * A negative errno or 0. No line may be added while it is set. A successful rewrite clears it.
     */
    int failure;
    bool has_lost_lines; /* the failure lost lines, and no alert has been logged yet */
};

MUST_CHECK int log_sync_init(struct audit_log *log, struct event_base *loop);

/* Schedules a sync within about a second. */
void log_sync_soon(struct audit_log *log);
void log_sync_start(struct audit_log *log);
/* Syncs on the calling thread, for use before the process exits. */
void log_sync_now(struct audit_log *log);

/* Resumes from a failure that an earlier auditd did not repair. Lines up to `seq` are on disk. */
void log_sync_resume_failure(struct audit_log *log, uint64_t seq);
