#include "auditd/exporter/pipeline.h"

#include <inttypes.h>
#include <unistd.h>

#include "lib/audit/log/ocsf.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"

#define BATCH_SIZE (512 * KIB)
#define BATCH_SIZE_STEP KIB /* from which one that was cut down grows again */
#define BODY_MAX (4 * (size_t)LOG_LINE_MAX)

enum {
    REST_MS = 100,
    RETRY_FIRST_MS = 200,
    RETRY_MAX_MS = 5000,
    CONFIRM_EVERY_MS = 3000,
    STORE_EVERY_MS = 1000,
};

struct feed_news feed_take_news(struct feed *feed)
{
    pthread_mutex_lock(&feed->lock);
    const struct feed_news news = feed->news;
    feed->news.gap[0] = '\0';
    pthread_mutex_unlock(&feed->lock);
    return news;
}

/* `failure` is NULL after a success. */
static void tell(struct feed *feed, const struct error *failure)
{
    struct export_state *state = &feed->news.state;

    pthread_mutex_lock(&feed->lock);
    state->seq = feed->arrived.seq;
    state->failures += failure != NULL;
    text_copy_printable(state->failure, sizeof(state->failure),
                        slice_of(failure ? failure->text : ""));
    pthread_mutex_unlock(&feed->lock);
}

/* It waits for the one before to be taken, so that each has its alert. */
static void tell_of_gap(struct feed *feed, const struct error *gap)
{
    pthread_mutex_lock(&feed->lock);
    while (feed->news.gap[0] && !atomic_load(&feed->is_stopping)) {
        pthread_mutex_unlock(&feed->lock);
        usleep(REST_MS * 1000);
        pthread_mutex_lock(&feed->lock);
    }
    TEXT_COPY(feed->news.gap, slice_of(gap->text));
    pthread_mutex_unlock(&feed->lock);
}

static void tell_of_refused(struct feed *feed)
{
    struct error gap;

    if (feed->refused.first_seq == 0)
        return;
    error_format(&gap, "the receiver refuses records %" PRIu64 " to %" PRIu64,
                 feed->refused.first_seq, feed->refused.last_seq);
    tell_of_gap(feed, &gap);
    feed->refused.first_seq = 0;
}

static int next_line(struct feed *feed, struct slice *line)
{
    int status;

    while ((status = walk_next(&feed->walk, line)) == -EAGAIN)
        continue;
    return status;
}

static void read_after(struct feed *feed, uint64_t seq)
{
    walk_end(&feed->walk);
    walk_start(&feed->walk, feed->sink.log, NULL, seq);
}

/* A log that was moved aside or restored from a backup has other records under the same numbers. */
static void check_cursor(struct feed *feed)
{
    struct slice line;
    struct error gap;
    uint64_t seq;

    read_after(feed, feed->arrived.seq - 1);
    if (next_line(feed, &line) > 0 && line_read_seq(line, &seq) == 0) {
        const struct digest hash = digest_of(line);
        if (seq > feed->arrived.seq || digest_equal(&hash, &feed->arrived.hash))
            return;
    }
    error_format(&gap, "the log no longer has its record %" PRIu64 ", so it starts again",
                 feed->arrived.seq);
    tell_of_gap(feed, &gap);
    feed->arrived = (struct bookmark){0};
}

static void go_back(struct feed *feed)
{
    feed->sent = feed->arrived;
    feed->first_unconfirmed_ms = 0;
    read_after(feed, feed->arrived.seq);
}

static void add(struct feed *feed, const struct line *line, struct buffer *batch)
{
    CLEANUP(buffer_free) struct buffer event = BUFFER_UP_TO(BODY_MAX);
    struct error gap;

    if (feed->sent.seq > 0 && line->seq > feed->sent.seq + 1) {
        error_format(&gap, "records %" PRIu64 " to %" PRIu64, feed->sent.seq + 1, line->seq - 1);
        tell_of_gap(feed, &gap);
    }
    if (feed->kind->add_segment && line->seq == feed->walk.segment &&
        walk_earlier_segment(&feed->walk))
        feed->kind->add_segment(walk_earlier_segment(&feed->walk), batch);
    if (feed->sink.settings->is_ocsf)
        ocsf_write(line, &event);
    feed->kind->add(&feed->sink, line,
                    feed->sink.settings->is_ocsf ? buffer_slice(&event) : line->whole, batch);
    batch->failed |= event.failed;
    feed->sent.seq = line->seq;
    if (feed->batch.count++ == 0)
        feed->batch.first_seq = line->seq;
    feed->batch.has_only_gap_alerts &=
        line_says(line, FIELD_REASON, reason_describe(REASON_EXPORT_GAP)->code);
}

/*
 * What has left the host must be on its disk, or a power cut would leave a checkpoint at large that
 * the log falls short of. A disk that fails stops nothing: the copy may be all that is left.
 */
static int gather(struct feed *feed, struct buffer *batch, struct error *error)
{
    CLEANUP(buffer_free) struct buffer last = BUFFER_UP_TO(2 * (size_t)LOG_LINE_MAX);
    struct slice bytes;
    struct line line;
    int status = 1;

    feed->batch.count = 0;
    feed->batch.has_only_gap_alerts = true;
    while (buffer_size(batch) < feed->batch_size && !batch->failed &&
           (status = next_line(feed, &bytes)) > 0) {
        if (line_read(bytes, &line) < 0)
            continue;
        add(feed, &line, batch);
        buffer_clear(&last);
        buffer_add(&last, bytes);
    }
    if (status < 0 || batch->failed)
        return FAIL_CAUSE(error, status < 0 ? status : -ENOMEM, "cannot read audit/%s",
                          feed->walk.reader.name.text);
    if (buffer_size(&last) > 0) {
        feed->sent.hash = digest_of(buffer_slice(&last));
        fdatasync(feed->walk.reader.fd);
    }
    return status;
}

/* A cursor that cannot be stored costs duplicates after a restart, and is no reason to stop. */
static void store_cursor(struct feed *feed, bool is_urgent)
{
    struct error error;

    if (feed->stored.seq == feed->arrived.seq ||
        (!is_urgent && clock_now_ms() < feed->stored_ms + STORE_EVERY_MS))
        return;
    feed->stored_ms = clock_now_ms();
    if (cursor_store(feed->home, feed->sink.settings->name, &feed->arrived, &error) == 0)
        feed->stored = feed->arrived;
    else
        tell(feed, &error);
}

static void note_taken(struct feed *feed)
{
    const struct sink *sink = &feed->sink;
    struct error gap;

    tell_of_refused(feed);
    feed->batch_size = MIN(MAX(2 * feed->batch_size, BATCH_SIZE_STEP), feed->batch_size_max);
    if (sink->rejected == 0 || feed->batch.has_only_gap_alerts)
        return;
    error_format(&gap,
                 "the receiver rejected %" PRIu64 " of records %" PRIu64 " to %" PRIu64 "%s%s",
                 sink->rejected, feed->batch.first_seq, feed->sent.seq,
                 sink->rejection[0] ? ": " : "", sink->rejection);
    tell_of_gap(feed, &gap);
}

static void note_refused(struct feed *feed)
{
    if (feed->batch.has_only_gap_alerts)
        return;
    if (feed->refused.first_seq == 0) {
        feed->refused.first_seq = feed->sent.seq;
        feed->refused.since_ms = clock_now_ms();
    }
    feed->refused.last_seq = feed->sent.seq;
    if (clock_now_ms() >= feed->refused.since_ms + CONFIRM_EVERY_MS)
        tell_of_refused(feed);
}

/*
 * A batch that is refused is cut down until the record at fault is alone, so that it holds up no
 * other. Fails with -EAGAIN to have a smaller one sent at once.
 */
static int send_batch(struct feed *feed, struct slice batch, struct error *error)
{
    const int status = feed->kind->send(&feed->sink, batch, error);

    if (status == 0)
        note_taken(feed);
    if (status != -EMSGSIZE && status != -EBADMSG)
        return status;
    feed->batch_size = MAX(batch.size / 4, 1U);
    if (status == -EMSGSIZE && feed->batch.count > 1)
        feed->batch_size_max = MAX(feed->batch_size, BATCH_SIZE_STEP);
    if (feed->batch.count > 1)
        return -EAGAIN;
    if (!feed->kind->receiver_works || !feed->kind->receiver_works(&feed->sink))
        return status;
    note_refused(feed);
    return 0;
}

/* Returns 1 if the log has more. */
static int advance(struct feed *feed, struct error *error)
{
    CLEANUP(buffer_free) struct buffer batch = BUFFER_UP_TO(BATCH_SIZE + 4 * BODY_MAX);
    const int more = feed->obstacle.text[0] ? FAIL(error, -EINVAL, "%s", feed->obstacle.text)
                                            : gather(feed, &batch, error);
    const bool is_quiet = buffer_size(&batch) == 0;
    const int status = more < 0 || is_quiet ? more : send_batch(feed, buffer_slice(&batch), error);

    if (status == -EAGAIN) {
        go_back(feed);
        return 1;
    }
    if (is_quiet)
        tell_of_refused(feed);
    if (status < 0 || feed->sent.seq == feed->arrived.seq)
        return status;
    if (feed->first_unconfirmed_ms == 0)
        feed->first_unconfirmed_ms = clock_now_ms();
    if (feed->kind->confirm && !is_quiet &&
        clock_now_ms() < feed->first_unconfirmed_ms + CONFIRM_EVERY_MS)
        return more;
    if (feed->kind->confirm && feed->kind->confirm(&feed->sink, error) < 0)
        return -EIO;
    feed->arrived = feed->sent;
    feed->first_unconfirmed_ms = 0;
    feed->retry_ms = RETRY_FIRST_MS;
    tell(feed, NULL);
    return more;
}

static void rest(struct feed *feed, unsigned ms)
{
    for (unsigned slept = 0; slept < ms && !atomic_load(&feed->is_stopping); slept += REST_MS)
        usleep(REST_MS * 1000);
}

static void recover(struct feed *feed, const struct error *error)
{
    tell(feed, error);
    go_back(feed);
    rest(feed, MAX(feed->retry_ms, (unsigned)feed->sink.retry_after_ms));
    feed->retry_ms = MIN(2 * feed->retry_ms, (unsigned)RETRY_MAX_MS);
}

static void *run(void *owner)
{
    struct feed *feed = owner;
    struct error error;

    if (feed->arrived.seq > 0)
        check_cursor(feed);
    go_back(feed);
    for (bool is_last = false; !is_last;) {
        const bool is_stopping = atomic_load(&feed->is_stopping);
        const int status = advance(feed, &error);
        is_last =
            is_stopping && (status < 0 || (status == 0 && feed->sent.seq == feed->arrived.seq));
        store_cursor(feed, is_stopping);
        if (status < 0)
            recover(feed, &error);
        else if (status == 0)
            rest(feed, REST_MS);
    }
    atomic_store(&feed->has_stopped, true);
    return NULL;
}

int feed_start(struct feed *feed)
{
    static const struct sink_kind *const kinds[] = {
        [EXPORTER_OTLP] = &otlp_sink,       [EXPORTER_SYSLOG] = &syslog_sink,
        [EXPORTER_WEBHOOK] = &webhook_sink, [EXPORTER_STDOUT] = &stdout_sink,
        [EXPORTER_S3] = &archive_sink,
    };
    pthread_t thread;

    feed->kind = kinds[feed->sink.settings->kind];
    feed->batch_size = feed->batch_size_max = feed->kind->add_segment ? 1 : BATCH_SIZE;
    feed->retry_ms = RETRY_FIRST_MS;
    feed->arrived = feed->stored = cursor_load(feed->home, feed->sink.settings->name);
    feed->news.state.seq = feed->arrived.seq;
    pthread_mutex_init(&feed->lock, NULL);
    walk_start(&feed->walk, feed->sink.log, NULL, 0);
    return -pthread_create(&thread, NULL, run, feed);
}
