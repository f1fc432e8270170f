#include "auditd/exporter/pipeline.h"

#include <inttypes.h>
#include <unistd.h>

#include "lib/audit/log/ocsf.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"

#define BATCH_SIZE (512 * KIB)
#define BATCH_SIZE_STEP KIB /* the least size from which a reduced batch size grows again */
#define BODY_MAX (4 * (size_t)LOG_LINE_MAX)

enum {
    SLEEP_STEP_MS = 100,
    RETRY_FIRST_MS = 200,
    RETRY_MAX_MS = 5000,
    CONFIRM_EVERY_MS = 3000,
    STORE_EVERY_MS = 1000,
};

struct pipeline_report pipeline_take_report(struct export_pipeline *pipeline)
{
    pthread_mutex_lock(&pipeline->lock);
    const struct pipeline_report report = pipeline->report;
    pipeline->report.gap[0] = '\0';
    pthread_mutex_unlock(&pipeline->lock);
    return report;
}

/* Publishes progress to the main thread. `failure` is NULL after a success. */
static void report_state(struct export_pipeline *pipeline, const struct error *failure)
{
    struct export_state *state = &pipeline->report.state;

    pthread_mutex_lock(&pipeline->lock);
    state->seq = pipeline->acknowledged.seq;
    state->failures += failure != NULL;
    text_copy_printable(state->failure, sizeof(state->failure),
                        slice_of(failure ? failure->text : ""));
    pthread_mutex_unlock(&pipeline->lock);
}

/* Waits until the main thread has taken the previous gap, so that each gap gets its own alert. */
static void report_gap(struct export_pipeline *pipeline, const struct error *gap)
{
    pthread_mutex_lock(&pipeline->lock);
    while (pipeline->report.gap[0] && !atomic_load(&pipeline->is_stopping)) {
        pthread_mutex_unlock(&pipeline->lock);
        usleep(SLEEP_STEP_MS * 1000);
        pthread_mutex_lock(&pipeline->lock);
    }
    TEXT_COPY(pipeline->report.gap, slice_of(gap->text));
    pthread_mutex_unlock(&pipeline->lock);
}

static void report_refused(struct export_pipeline *pipeline)
{
    struct error gap;

    if (pipeline->refused.first_seq == 0)
        return;
    error_format(&gap, "the receiver refuses records %" PRIu64 " to %" PRIu64,
                 pipeline->refused.first_seq, pipeline->refused.last_seq);
    report_gap(pipeline, &gap);
    pipeline->refused.first_seq = 0;
}

static int next_line(struct export_pipeline *pipeline, struct slice *line)
{
    int status;

    while ((status = log_walk_next(&pipeline->walk, line)) == -EAGAIN)
        continue;
    return status;
}

static void seek_after(struct export_pipeline *pipeline, uint64_t seq)
{
    log_walk_end(&pipeline->walk);
    log_walk_start(&pipeline->walk, pipeline->sink.log, NULL, seq);
}

/*
 * Restarts from the log's beginning if the cursor's record has changed. A log that was moved aside
 * or restored from a backup has different records under the same numbers.
 */
static void check_cursor(struct export_pipeline *pipeline)
{
    struct slice line;
    struct error gap;
    uint64_t seq;

    seek_after(pipeline, pipeline->acknowledged.seq - 1);
    if (next_line(pipeline, &line) > 0 && line_read_seq(line, &seq) == 0) {
        const struct digest hash = digest_of(line);
        if (seq > pipeline->acknowledged.seq || digest_equal(&hash, &pipeline->acknowledged.hash))
            return;
    }
    error_format(&gap, "the log no longer has its record %" PRIu64 ", so it starts again",
                 pipeline->acknowledged.seq);
    report_gap(pipeline, &gap);
    pipeline->acknowledged = (struct export_cursor){0};
}

static void rewind_to_acknowledged(struct export_pipeline *pipeline)
{
    pipeline->sent = pipeline->acknowledged;
    pipeline->first_unconfirmed_ms = 0;
    seek_after(pipeline, pipeline->acknowledged.seq);
}

static void add_to_batch(struct export_pipeline *pipeline, const struct line *line,
                         struct buffer *batch)
{
    CLEANUP(buffer_free) struct buffer event = BUFFER_UP_TO(BODY_MAX);
    struct error gap;

    if (pipeline->sent.seq > 0 && line->seq > pipeline->sent.seq + 1) {
        error_format(&gap, "records %" PRIu64 " to %" PRIu64, pipeline->sent.seq + 1,
                     line->seq - 1);
        report_gap(pipeline, &gap);
    }
    if (pipeline->ops->add_segment && line->seq == pipeline->walk.segment &&
        log_walk_previous_segment(&pipeline->walk))
        pipeline->ops->add_segment(log_walk_previous_segment(&pipeline->walk), batch);
    if (pipeline->sink.settings->is_ocsf)
        ocsf_write(line, &event);
    pipeline->ops->add(&pipeline->sink, line,
                       pipeline->sink.settings->is_ocsf ? buffer_slice(&event) : line->bytes,
                       batch);
    batch->failed |= event.failed;
    pipeline->sent.seq = line->seq;
    if (pipeline->batch.count++ == 0)
        pipeline->batch.first_seq = line->seq;
    pipeline->batch.has_only_gap_alerts &=
        line_equals(line, FIELD_REASON, reason_describe(REASON_EXPORT_GAP)->code);
}

/*
 * Reads lines into `batch`. Returns 1 if the log has more, and 0 if not.
 *
 * The lines are synced before they are sent. Otherwise a power cut could leave the receiver with a
 * checkpoint that the log no longer reaches. A failed sync does not stop the export, because the
 * exported copy may be the only one that survives.
 */
static int fill_batch(struct export_pipeline *pipeline, struct buffer *batch, struct error *error)
{
    CLEANUP(buffer_free) struct buffer last = BUFFER_UP_TO(2 * (size_t)LOG_LINE_MAX);
    struct slice bytes;
    struct line line;
    int status = 1;

    pipeline->batch.count = 0;
    pipeline->batch.has_only_gap_alerts = true;
    while (buffer_size(batch) < pipeline->batch_size && !batch->failed &&
           (status = next_line(pipeline, &bytes)) > 0) {
        if (line_read(bytes, &line) < 0)
            continue;
        add_to_batch(pipeline, &line, batch);
        buffer_clear(&last);
        buffer_add(&last, bytes);
    }
    if (status < 0 || batch->failed)
        return FAIL_CAUSE(error, status < 0 ? status : -ENOMEM, "cannot read audit/%s",
                          pipeline->walk.reader.name.text);
    if (buffer_size(&last) > 0) {
        pipeline->sent.hash = digest_of(buffer_slice(&last));
        fdatasync(pipeline->walk.reader.fd);
    }
    return status;
}

/* Failing to store the cursor only causes duplicates after a restart, so the export goes on. */
static void store_cursor(struct export_pipeline *pipeline, bool is_urgent)
{
    struct error error;

    if (pipeline->stored.seq == pipeline->acknowledged.seq ||
        (!is_urgent && clock_now_ms() < pipeline->stored_ms + STORE_EVERY_MS))
        return;
    pipeline->stored_ms = clock_now_ms();
    if (export_cursor_store(pipeline->home, pipeline->sink.settings->name, &pipeline->acknowledged,
                            &error) == 0)
        pipeline->stored = pipeline->acknowledged;
    else
        report_state(pipeline, &error);
}

static void on_batch_accepted(struct export_pipeline *pipeline)
{
    const struct export_sink *sink = &pipeline->sink;
    struct error gap;

    report_refused(pipeline);
    pipeline->batch_size =
        MIN(MAX(2 * pipeline->batch_size, BATCH_SIZE_STEP), pipeline->batch_size_max);
    if (sink->rejected == 0 || pipeline->batch.has_only_gap_alerts)
        return;
    error_format(&gap,
                 "the receiver rejected %" PRIu64 " of records %" PRIu64 " to %" PRIu64 "%s%s",
                 sink->rejected, pipeline->batch.first_seq, pipeline->sent.seq,
                 sink->rejection[0] ? ": " : "", sink->rejection);
    report_gap(pipeline, &gap);
}

static void on_record_refused(struct export_pipeline *pipeline)
{
    if (pipeline->batch.has_only_gap_alerts)
        return;
    if (pipeline->refused.first_seq == 0) {
        pipeline->refused.first_seq = pipeline->sent.seq;
        pipeline->refused.since_ms = clock_now_ms();
    }
    pipeline->refused.last_seq = pipeline->sent.seq;
    if (clock_now_ms() >= pipeline->refused.since_ms + CONFIRM_EVERY_MS)
        report_refused(pipeline);
}

/*
 * If the receiver refuses a batch, the batch size shrinks until the bad record is alone and can be
 * skipped. Returns -EAGAIN if a smaller batch should be sent at once.
 */
static int send_batch(struct export_pipeline *pipeline, struct slice batch, struct error *error)
{
    const int status = pipeline->ops->send(&pipeline->sink, batch, error);

    if (status == 0)
        on_batch_accepted(pipeline);
    if (status != -EMSGSIZE && status != -EBADMSG)
        return status;
    pipeline->batch_size = MAX(batch.size / 4, 1U);
    if (status == -EMSGSIZE && pipeline->batch.count > 1)
        pipeline->batch_size_max = MAX(pipeline->batch_size, BATCH_SIZE_STEP);
    if (pipeline->batch.count > 1)
        return -EAGAIN;
    if (!pipeline->ops->probe_receiver || !pipeline->ops->probe_receiver(&pipeline->sink))
        return status;
    on_record_refused(pipeline);
    return 0;
}

/* Reads and sends one batch. Returns 1 if the log has more, and 0 if not. */
static int advance(struct export_pipeline *pipeline, struct error *error)
{
    CLEANUP(buffer_free) struct buffer batch = BUFFER_UP_TO(BATCH_SIZE + 4 * BODY_MAX);
    const int more = pipeline->setup_error.text[0]
                         ? FAIL(error, -EINVAL, "%s", pipeline->setup_error.text)
                         : fill_batch(pipeline, &batch, error);
    const bool is_empty = buffer_size(&batch) == 0;
    const int status =
        more < 0 || is_empty ? more : send_batch(pipeline, buffer_slice(&batch), error);

    if (status == -EAGAIN) {
        rewind_to_acknowledged(pipeline);
        return 1;
    }
    if (is_empty)
        report_refused(pipeline);
    if (status < 0 || pipeline->sent.seq == pipeline->acknowledged.seq)
        return status;
    if (pipeline->first_unconfirmed_ms == 0)
        pipeline->first_unconfirmed_ms = clock_now_ms();
    if (pipeline->ops->confirm && !is_empty &&
        clock_now_ms() < pipeline->first_unconfirmed_ms + CONFIRM_EVERY_MS)
        return more;
    if (pipeline->ops->confirm && pipeline->ops->confirm(&pipeline->sink, error) < 0)
        return -EIO;
    pipeline->acknowledged = pipeline->sent;
    pipeline->first_unconfirmed_ms = 0;
    pipeline->retry_ms = RETRY_FIRST_MS;
    report_state(pipeline, NULL);
    return more;
}

static void sleep_unless_stopping(struct export_pipeline *pipeline, unsigned ms)
{
    for (unsigned slept = 0; slept < ms && !atomic_load(&pipeline->is_stopping);
         slept += SLEEP_STEP_MS)
        usleep(SLEEP_STEP_MS * 1000);
}

static void back_off(struct export_pipeline *pipeline, const struct error *error)
{
    report_state(pipeline, error);
    rewind_to_acknowledged(pipeline);
    sleep_unless_stopping(pipeline,
                          MAX(pipeline->retry_ms, (unsigned)pipeline->sink.retry_after_ms));
    pipeline->retry_ms = MIN(2 * pipeline->retry_ms, (unsigned)RETRY_MAX_MS);
}

static void *run(void *owner)
{
    struct export_pipeline *pipeline = owner;
    struct error error;

    if (pipeline->acknowledged.seq > 0)
        check_cursor(pipeline);
    rewind_to_acknowledged(pipeline);
    for (bool is_last = false; !is_last;) {
        const bool is_stopping = atomic_load(&pipeline->is_stopping);
        const int status = advance(pipeline, &error);
        is_last = is_stopping &&
                  (status < 0 || (status == 0 && pipeline->sent.seq == pipeline->acknowledged.seq));
        store_cursor(pipeline, is_stopping);
        if (status < 0)
            back_off(pipeline, &error);
        else if (status == 0)
            sleep_unless_stopping(pipeline, SLEEP_STEP_MS);
    }
    atomic_store(&pipeline->has_stopped, true);
    return NULL;
}

int pipeline_start(struct export_pipeline *pipeline)
{
    static const struct export_sink_ops *const ops_by_kind[] = {
        [EXPORTER_OTLP] = &otlp_sink,       [EXPORTER_SYSLOG] = &syslog_sink,
        [EXPORTER_WEBHOOK] = &webhook_sink, [EXPORTER_STDOUT] = &stdout_sink,
        [EXPORTER_S3] = &s3_sink,
    };
    pthread_t thread;

    pipeline->ops = ops_by_kind[pipeline->sink.settings->kind];
    pipeline->batch_size = pipeline->batch_size_max = pipeline->ops->add_segment ? 1 : BATCH_SIZE;
    pipeline->retry_ms = RETRY_FIRST_MS;
    pipeline->acknowledged = pipeline->stored =
        export_cursor_load(pipeline->home, pipeline->sink.settings->name);
    pipeline->report.state.seq = pipeline->acknowledged.seq;
    pthread_mutex_init(&pipeline->lock, NULL);
    log_walk_start(&pipeline->walk, pipeline->sink.log, NULL, 0);
    return -pthread_create(&thread, NULL, run, pipeline);
}
