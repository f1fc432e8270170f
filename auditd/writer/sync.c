#include "auditd/writer/sync.h"

#include <unistd.h>

#include "auditd/writer/log.h"
#include "auditd/writer/rewrite.h"
#include "lib/base/file.h"
#include "lib/base/log.h"

enum {
    SYNC_DELAY_MS = 1000
};

struct log_sync_task {
    struct offload_task task;
    struct audit_log *log;
    int file, status;
    uint64_t seq; /* the last line that this task makes durable */

    /* Used by a rewrite only. */
    uint64_t synced_seq;
    struct digest head;
    bool is_intact;
};

static void set_sync_failure(struct audit_log *log, int status)
{
    if (log->sync.failure == 0)
        log_line("cannot get the audit log onto the disk: %s", strerror(-status));
    log->sync.failure = status;
    log_sync_soon(log);
}

static void sync_file(struct offload_task *task)
{
    struct log_sync_task *sync = CONTAINER_OF(task, struct log_sync_task, task);

    if (fdatasync(sync->file) < 0 || fsync(sync->log->directory) < 0)
        sync->status = errno_code();
}

static void release(struct log_sync_task *sync)
{
    struct audit_log *log = sync->log;

    log->sync.tasks_running--;
    fd_close(&sync->file);
    free(sync);
    log->on_progress(log->owner);
}

/* A successful sync does not clear an earlier failure: only a rewrite does (rewrite.h). */
static void finish_sync(struct offload_task *task)
{
    struct log_sync_task *sync = CONTAINER_OF(task, struct log_sync_task, task);
    struct audit_log *log = sync->log;

    if (sync->status < 0)
        set_sync_failure(log, sync->status);
    else if (log->sync.failure == 0)
        log->sync.seq = MAX(log->sync.seq, sync->seq);
    release(sync);
}

static void rewrite_files(struct offload_task *task)
{
    struct log_sync_task *sync = CONTAINER_OF(task, struct log_sync_task, task);

    sync->status =
        rewrite_segments(sync->log->directory, sync->synced_seq, &sync->head, &sync->is_intact);
}

static void finish_rewrite(struct offload_task *task)
{
    struct log_sync_task *sync = CONTAINER_OF(task, struct log_sync_task, task);
    struct audit_log *log = sync->log;

    if (sync->status < 0) {
        set_sync_failure(log, sync->status);
    } else {
        log->sync.has_lost_lines = !sync->is_intact && sync->seq > sync->synced_seq;
        log->sync.failure = 0;
        log->sync.seq = sync->seq;
        log_tail_close_file(&log->tail);
    }
    release(sync);
}

void log_sync_start(struct audit_log *log)
{
    const bool is_written = buffer_size(&log->pending) == 0;
    const bool rewrites = log->sync.failure < 0;
    struct log_sync_task *sync = NULL;

    /* A rewrite needs every line to be in the files, and no other task to be using them. */
    if (!rewrites || (is_written && log->sync.tasks_running == 0))
        sync = malloc(sizeof(*sync));
    if (!sync) {
        log_sync_soon(log);
        return;
    }
    *sync = (struct log_sync_task){
        .task = rewrites ? (struct offload_task){.work = rewrite_files, .done = finish_rewrite}
                         : (struct offload_task){.work = sync_file, .done = finish_sync},
        .log = log,
        .file = fd_duplicate(log->tail.file),
        .seq = is_written ? log->tail.seq : 0,
        .synced_seq = log->sync.seq,
        .head = log->tail.head,
    };
    if ((rewrites || sync->file >= 0) && offload_submit(&log->sync.offload, &sync->task) == 0) {
        log->sync.tasks_running++;
        return;
    }
    fd_close(&sync->file);
    free(sync);
    if (log->tail.file >= 0 || rewrites)
        log_sync_soon(log);
}

void log_sync_soon(struct audit_log *log)
{
    timer_ensure(&log->sync.timer, SYNC_DELAY_MS);
}

static void on_sync_due(void *owner)
{
    struct audit_log *log = owner;

    if (log->sync.tasks_running > 0)
        timer_start(&log->sync.timer, SYNC_DELAY_MS / 10);
    else
        log_sync_start(log);
}

void log_sync_now(struct audit_log *log)
{
    if (log->tail.file >= 0 && (fdatasync(log->tail.file) < 0 || fsync(log->directory) < 0))
        set_sync_failure(log, errno_code());
}

void log_sync_resume_failure(struct audit_log *log, uint64_t seq)
{
    log->sync.seq = seq;
    set_sync_failure(log, -EIO);
}

int log_sync_init(struct audit_log *log, struct event_base *loop)
{
    /* An earlier auditd may have left the open segment unsynced. */
    log->sync.seq = log->tail.file >= 0 ? log->tail.file_first_seq - 1 : log->tail.seq;
    timer_init(&log->sync.timer, loop, on_sync_due, log);
    return offload_init(&log->sync.offload, loop);
}
