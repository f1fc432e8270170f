#include "auditd/log.h"

#include <fcntl.h>
#include <unistd.h>

#include "auditd/counts.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/hash.h"
#include "lib/base/log.h"
#include "lib/base/text.h"

#define PENDING_MAX (4 * MIB)

enum {
    SYNC_DELAY_MS = 1000,
    SEGMENT_AGE_MAX_MS = 86400000,
    SEGMENTS_KEPT_MIN = 4, /* so that pruning one takes a part of what is to be kept, not all */
};

struct sync {
    struct task task;
    struct log *log;
    int file;
    uint64_t seq;
    int status;
};

static void sync_file(struct task *task)
{
    struct sync *sync = CONTAINER_OF(task, struct sync, task);

    if (fdatasync(sync->file) < 0 || fsync(sync->log->directory) < 0)
        sync->status = errno_code();
}

static void finish_sync(struct task *task)
{
    struct sync *sync = CONTAINER_OF(task, struct sync, task);
    struct log *log = sync->log;

    log->syncs_running--;
    if (sync->status == 0) {
        log->synced_seq = MAX(log->synced_seq, sync->seq);
    } else {
        log_line("cannot get the audit log onto the disk: %s", strerror(-sync->status));
        timer_ensure(&log->sync_timer, SYNC_DELAY_MS);
    }
    fd_close(&sync->file);
    free(sync);
    log->on_progress(log->owner);
}

void log_start_sync(struct log *log)
{
    struct sync *sync = malloc(sizeof(*sync));

    if (!sync)
        return;
    *sync = (struct sync){{.work = sync_file, .done = finish_sync},
                          .log = log,
                          .file = fd_duplicate(log->tail.file),
                          .seq = buffer_size(&log->pending) == 0 ? log->tail.seq : 0};
    if (sync->file >= 0 && offload_submit(&log->offload, &sync->task) == 0) {
        log->syncs_running++;
        return;
    }
    fd_close(&sync->file);
    free(sync);
}

static void on_sync_due(void *owner)
{
    struct log *log = owner;

    if (log->syncs_running > 0)
        timer_start(&log->sync_timer, SYNC_DELAY_MS / 10);
    else
        log_start_sync(log);
}

void log_sync(struct log *log)
{
    fdatasync(log->tail.file);
    fsync(log->directory);
}

int log_open(struct log *log, struct event_base *loop, struct error *error)
{
    uint64_t run_id;

    random_fill(&run_id, sizeof(run_id));
    text_to_hex(log->run_id, SLICE_OF_OBJECT(run_id));
    log->hasher = hasher_new();
    log->pending = BUFFER_UP_TO(PENDING_MAX);
    timer_init(&log->sync_timer, loop, on_sync_due, log);
    /* All at once, so that adding a line cannot fail. Pages cost nothing until they are used. */
    if (!log->hasher || !buffer_reserve(&log->pending, PENDING_MAX))
        return FAIL_MEMORY(error);

    const int status = offload_init(&log->offload, loop);
    return status < 0 ? FAIL_CAUSE(error, status, "cannot prepare a helper thread")
                      : tail_find(log->directory, &log->tail, error);
}

struct slice log_add(struct log *log, uint64_t time_us, const struct record_view *record)
{
    struct buffer *out = &log->pending;
    const size_t start = buffer_size(out);

    buffer_add(out, SLICE("{\"v\":1,\"seq\":"));
    buffer_add_decimal(out, ++log->tail.seq);
    buffer_add(out, SLICE(",\"time\":\""));
    buffer_add_text(out, timestamp_format(time_us).text);
    buffer_add(out, SLICE("\",\"gateway\":"));
    buffer_add_json_string(out, slice_of(log->config->gateway_name));
    buffer_add(out, SLICE(","));
    record_format(record, out);
    buffer_add(out, SLICE(",\"uid\":\""));
    buffer_add_text(out, log->run_id);
    buffer_add(out, SLICE("-"));
    buffer_add_decimal(out, log->tail.seq);
    buffer_add(out, SLICE("\",\"prev\":\""));
    buffer_add_text(out, digest_format(&log->tail.head).text);
    buffer_add(out, SLICE("\"}\n"));
    INVARIANT(!out->failed);

    const struct slice line =
        slice_head(slice_skip(buffer_slice(out), start), buffer_size(out) - start - 1);
    hasher_add(log->hasher, line);
    log->tail.head = hasher_finish(log->hasher);
    counts_add(&log->counts, record);
    return line;
}

struct slice log_add_own(struct log *log, uint64_t time_us, const struct record *record)
{
    struct record_view view;

    INVARIANT(record_read(buffer_slice(&record->body), ~0U, &view) == 0);
    return log_add(log, time_us, &view);
}

uint64_t log_segment_size(const struct config *config)
{
    return config->audit.size_max > 0
               ? MIN(config->audit.segment_size, config->audit.size_max / SEGMENTS_KEPT_MIN)
               : config->audit.segment_size;
}

/* Only a closed segment is packed or pruned, so a quiet log closes them by age. */
static bool is_full(const struct log *log)
{
    const uint64_t retention_ms = log->config->audit.retention_ms;
    const uint64_t age_ms =
        retention_ms > 0 ? MIN(retention_ms / SEGMENTS_KEPT_MIN, (uint64_t)SEGMENT_AGE_MAX_MS)
                         : SEGMENT_AGE_MAX_MS;

    return !log->mid_line && (log->tail.file_size >= log_segment_size(log->config) ||
                              clock_wall_us() > log->tail.file_began_us + age_ms * 1000);
}

static int start_segment(struct log *log)
{
    uint64_t first_seq;

    INVARIANT(line_read_seq(buffer_slice(&log->pending), &first_seq) == 0);
    int file = openat(log->directory, segment_name_for(first_seq, false).text,
                      O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0640);
    if (file < 0)
        return errno_code();
    if (log->tail.file >= 0) {
        log_start_sync(log);
        log->segments_closed++;
    }
    fd_close(&log->tail.file);
    log->tail.file = file;
    log->tail.file_size = 0;
    log->tail.file_began_us = clock_wall_us();
    return 0;
}

int log_write(struct log *log)
{
    struct tail *tail = &log->tail;

    while (buffer_size(&log->pending) > 0) {
        int status = tail->file < 0 || is_full(log) ? start_segment(log) : 0;
        if (status < 0)
            return status;

        /* Up to the end of the line that fills the segment. */
        struct slice lines = buffer_slice(&log->pending), last;
        const uint64_t size = log_segment_size(log->config);
        const size_t room = tail->file_size < size ? size - tail->file_size - 1 : 0;
        if (slice_cut(slice_skip(lines, room), '\n', &last, NULL))
            lines = slice_head(lines, room + last.size + 1);

        ssize_t written = write(tail->file, lines.data, lines.size);
        if (written <= 0)
            return errno_code();
        log->mid_line = lines.data[written - 1] != '\n';
        tail->file_size += (size_t)written;
        buffer_consume(&log->pending, (size_t)written);
        timer_ensure(&log->sync_timer, SYNC_DELAY_MS);
    }
    return 0;
}
