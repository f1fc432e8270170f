#include "auditd/log.h"

#include <fcntl.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"

#define PENDING_MAX (4 * MIB)

enum {
    SYNC_DELAY_MS = 1000
};

static void sync_file(struct task *task)
{
    const struct log *log = CONTAINER_OF(task, struct log, sync);

    fdatasync(log->syncing);
    fsync(log->directory);
}

static void finish_sync(struct task *task)
{
    fd_close(&CONTAINER_OF(task, struct log, sync)->syncing);
}

static void start_sync(void *owner)
{
    struct log *log = owner;

    if (log->syncing >= 0) {
        timer_start(&log->sync_timer, SYNC_DELAY_MS);
        return;
    }
    log->syncing = fd_duplicate(log->file);
    if (log->syncing >= 0 && offload_submit(&log->offload, &log->sync) < 0)
        fd_close(&log->syncing);
}

void log_sync(struct log *log)
{
    fdatasync(log->file);
    fsync(log->directory);
}

/* Cuts off a torn line and returns its size. With no whole line, `seq` stays 0. */
static int resume_segment(struct log *log, const char *name, struct error *error)
{
    CLEANUP(fd_close) int file = openat(log->directory, name, O_RDWR | O_APPEND | O_CLOEXEC);
    CLEANUP(file_unmap) struct slice text = {0};
    struct slice lines = {0}, last;

    int status = file < 0 ? errno_code() : file_map(file, &text);
    if (status < 0)
        return FAIL_CAUSE(error, status, "cannot open audit/%s", name);

    struct slice torn = text;
    if (slice_cut_last(text, '\n', &lines, &torn)) {
        last = lines;
        slice_cut_last(lines, '\n', NULL, &last);
        status = log_line_seq(last, &log->seq);
        if (status == -ENOTSUP)
            return FAIL(error, status, "audit/%s has a later format; upgrade Postern", name);
        if (status < 0)
            return FAIL(error, status,
                        "audit/%s does not end in a record; see 'postern log verify', "
                        "and move the log aside to start a new one",
                        name);
        log->head = digest_of(last);
    }
    if (torn.size > LOG_LINE_MAX)
        return FAIL(error, -EBADMSG, "audit/%s ends in more than part of one record", name);
    log->file_size = text.size - torn.size;
    if (torn.size > 0 && ftruncate(file, (off_t)log->file_size) < 0)
        return FAIL_ERRNO(error, "cannot remove a torn line from audit/%s", name);
    if (log->file_size > 0)
        log->file = fd_take(&file);
    return (int)torn.size;
}

int log_open(struct log *log, struct event_base *loop, int directory, uint64_t segment_size,
             const char *gateway_name, struct error *error)
{
    CLEANUP(listing_free) struct listing segments = {0};
    int torn = 0;

    *log = (struct log){
        .directory = directory,
        .file = -1,
        .segment_size = segment_size,
        .gateway_name = gateway_name,
        .hasher = hasher_new(),
        .pending = BUFFER_UP_TO(PENDING_MAX),
        .sync = {.work = sync_file, .done = finish_sync},
        .syncing = -1,
    };
    timer_init(&log->sync_timer, loop, start_sync, log);
    /* All at once, so that adding a line cannot fail. Pages cost nothing until they are used. */
    if (!log->hasher || !buffer_reserve(&log->pending, PENDING_MAX))
        return FAIL_MEMORY(error);

    int status = offload_init(&log->offload, loop);
    if (status == 0)
        status = directory_list(directory, SEGMENT_SUFFIX, &segments);
    if (status < 0)
        return FAIL_CAUSE(error, status, "cannot list the log's files");
    for (size_t i = segments.count; i-- > 0 && log->file < 0;) {
        status = resume_segment(log, segments.names[i], error);
        if (status < 0)
            return status;
        torn += status;
    }
    return torn;
}

int log_add(struct log *log, uint64_t time_us, struct slice body, unsigned types)
{
    struct buffer *out = &log->pending;
    size_t start = buffer_size(out);

    buffer_add(out, SLICE("{\"v\":1,\"seq\":"));
    buffer_add_decimal(out, log->seq + 1);
    buffer_add(out, SLICE(",\"time\":\""));
    buffer_add_text(out, timestamp_format(time_us).text);
    buffer_add(out, SLICE("\",\"gateway\":"));
    buffer_add_json_string(out, slice_of(log->gateway_name));
    buffer_add(out, SLICE(","));

    int status = record_format(body, types, out);
    if (status < 0) {
        buffer_truncate(out, start);
        return status;
    }
    buffer_add(out, SLICE(",\"prev\":\""));
    buffer_add_text(out, digest_format(&log->head).text);
    buffer_add(out, SLICE("\"}"));
    hasher_add(log->hasher, slice_skip(buffer_slice(out), start));
    buffer_add(out, SLICE("\n"));
    INVARIANT(!out->failed);
    log->head = hasher_finish(log->hasher);
    log->seq++;
    return 0;
}

static int start_segment(struct log *log)
{
    uint64_t first_seq;

    INVARIANT(log_line_seq(buffer_slice(&log->pending), &first_seq) == 0);
    int file = openat(log->directory, segment_name_for(first_seq).text,
                      O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0640);
    if (file < 0)
        return errno_code();
    if (log->file >= 0)
        start_sync(log);
    fd_close(&log->file);
    log->file = file;
    log->file_size = 0;
    return 0;
}

int log_write(struct log *log)
{
    while (buffer_size(&log->pending) > 0) {
        bool full = log->file < 0 || (log->file_size >= log->segment_size && !log->mid_line);
        int status = full ? start_segment(log) : 0;
        if (status < 0)
            return status;

        /* Up to the end of the line that fills the segment. */
        struct slice lines = buffer_slice(&log->pending), last;
        size_t room =
            log->file_size < log->segment_size ? log->segment_size - log->file_size - 1 : 0;
        if (slice_cut(slice_skip(lines, room), '\n', &last, NULL))
            lines = slice_head(lines, room + last.size + 1);

        ssize_t written = write(log->file, lines.data, lines.size);
        if (written <= 0)
            return errno_code();
        log->mid_line = lines.data[written - 1] != '\n';
        log->file_size += (size_t)written;
        buffer_consume(&log->pending, (size_t)written);
        timer_ensure(&log->sync_timer, SYNC_DELAY_MS);
    }
    return 0;
}
