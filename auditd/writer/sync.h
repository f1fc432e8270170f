/* Getting the log's lines onto the disk, on a helper thread. */
#pragma once

#include "lib/base/offload.h"

struct audit_log;

struct log_sync {
    struct offload offload;
    struct timer timer;
    size_t tasks_running;
    uint64_t seq; /* of the last line that is known to be on the disk */
    /* While this is set no line may be added. It is cleared once rewrite.h has done its work. */
    int failure;
    bool has_lost_lines; /* in that failure, and no record says so yet */
};

MUST_CHECK int log_sync_init(struct audit_log *log, struct event_base *loop);

/* Within a second or so. */
void log_sync_soon(struct audit_log *log);
void log_sync_start(struct audit_log *log);
/* On this thread, before the process ends. */
void log_sync_now(struct audit_log *log);

/* For a failure that an earlier auditd did not get over, with the lines up to `seq` on the disk. */
void log_sync_resume_failure(struct audit_log *log, uint64_t seq);
