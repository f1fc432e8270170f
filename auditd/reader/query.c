#include "auditd/reader/query.h"

#include <inttypes.h>

#include "auditd/reader/csv.h"
#include "auditd/reader/filter.h"
#include "auditd/reader/inventory.h"
#include "auditd/reader/summary.h"
#include "lib/audit/log/ocsf.h"
#include "lib/audit/log/walk.h"
#include "lib/base/file.h"

#define STEP_OUTPUT (128 * KIB)

enum {
    STEP_MS = 10,
    WIDENING = 8,
};

/*
 * Finds where the `last` N matches begin. The log can only be read forwards, so the query reads
 * ever wider ranges, each just before the previous one, until it has counted enough matches.
 */
struct query_lookback {
    uint64_t *seqs; /* a ring of this range's latest matches; NULL once the lookback is over */
    uint64_t wanted, found, width;
};

struct query_job {
    struct reader_job job;
    struct log_filter filter;
    struct log_walk walk;
    uint64_t after_seq, last_seq; /* the range being read, which excludes `after_seq` */
    uint64_t sent;
    struct query_lookback lookback;
    struct sandbox_inventory inventory;
    struct log_summary *summary;
    bool has_heading;
};

static void release(struct reader_job *job)
{
    struct query_job *query_job = CONTAINER_OF(job, struct query_job, job);

    log_walk_end(&query_job->walk);
    log_filter_free(&query_job->filter);
    inventory_free(&query_job->inventory);
    summary_free(query_job->summary);
    free(query_job->lookback.seqs);
    free(query_job);
}

static void read_between(struct query_job *query_job, uint64_t after_seq, uint64_t last_seq)
{
    const struct segment_index_query index_query = log_filter_index_query(&query_job->filter);

    log_walk_end(&query_job->walk);
    query_job->after_seq = after_seq;
    query_job->last_seq = last_seq;
    log_walk_start(&query_job->walk, query_job->job.jobs->directory, &index_query,
                   log_filter_has_labels(&query_job->filter) ? 0 : after_seq);
}

/* A query without `follow` ends where the log ended when the query began. */
static uint64_t last_seq_of(const struct query_message *query, bool may_follow)
{
    return MIN(query->before_seq - 1,
               query->follow && may_follow ? UINT64_MAX - 1 : query->log_seq);
}

static void look_back_from(struct query_job *query_job, uint64_t last_seq)
{
    struct query_lookback *lookback = &query_job->lookback;
    const uint64_t floor = MIN(query_job->filter.query.after_seq, last_seq);

    lookback->found = 0;
    lookback->width =
        log_filter_has_labels(&query_job->filter) ? last_seq : lookback->width * WIDENING;
    read_between(query_job, last_seq - MIN(lookback->width, last_seq - floor), last_seq);
}

static void end_lookback_range(struct query_job *query_job)
{
    struct query_lookback *lookback = &query_job->lookback;
    const struct query_message *query = &query_job->filter.query;
    const bool has_enough = lookback->found >= lookback->wanted;

    if (!has_enough && query_job->after_seq > query->after_seq) {
        lookback->wanted -= lookback->found;
        look_back_from(query_job, query_job->after_seq);
        return;
    }
    read_between(query_job,
                 has_enough ? lookback->seqs[lookback->found % lookback->wanted] - 1
                            : query->after_seq,
                 last_seq_of(query, true));
    free(lookback->seqs);
    lookback->seqs = NULL;
}

static void output_line(struct query_job *query_job, const struct line *line, struct buffer *out)
{
    const enum query_format format = query_job->filter.query.format;

    if (query_job->lookback.seqs) {
        query_job->lookback.seqs[query_job->lookback.found++ % query_job->lookback.wanted] =
            line->seq;
        return;
    }
    query_job->sent++;
    if (format == QUERY_FORMAT_SUMMARY) {
        summary_add(query_job->summary, line);
    } else if (format == QUERY_FORMAT_INVENTORY || format == QUERY_FORMAT_SBOM) {
        inventory_add(&query_job->inventory, line->bytes);
    } else if (format == QUERY_FORMAT_CSV) {
        csv_write(line, out);
    } else if (format == QUERY_FORMAT_OCSF) {
        ocsf_write(line, out);
        buffer_add_text(out, "\n");
    } else {
        if (format == QUERY_FORMAT_EVENTS)
            buffer_format(out, "id: %" PRIu64 "\ndata: ", line->seq);
        buffer_add(out, line->bytes);
        buffer_add_text(out, format == QUERY_FORMAT_EVENTS ? "\n\n" : "\n");
    }
}

static int finish(struct query_job *query_job, struct buffer *out)
{
    const struct query_message *query = &query_job->filter.query;

    if (query_job->lookback.seqs) {
        end_lookback_range(query_job);
        return JOB_CONTINUES;
    }
    if (query->format == QUERY_FORMAT_SUMMARY)
        summary_write(query_job->summary, out);
    else if (query->format == QUERY_FORMAT_INVENTORY || query->format == QUERY_FORMAT_SBOM)
        inventory_write(&query_job->inventory, query->sandbox, query->format == QUERY_FORMAT_SBOM,
                        out);
    return JOB_DONE;
}

static int step(struct reader_job *job, struct buffer *out)
{
    struct query_job *query_job = CONTAINER_OF(job, struct query_job, job);
    const struct query_message *query = &query_job->filter.query;
    const uint64_t deadline_ms = clock_now_ms() + STEP_MS;
    struct slice bytes;
    struct line line;

    if (query->format == QUERY_FORMAT_CSV && !query_job->has_heading)
        csv_write_heading(out);
    query_job->has_heading = true;
    while (buffer_size(out) < STEP_OUTPUT && clock_now_ms() < deadline_ms) {
        const int status = log_walk_next(&query_job->walk, &bytes);
        if (status == -EAGAIN)
            continue;
        if (status < 0)
            return status;
        if (status == 0)
            return query_job->last_seq > query->log_seq ? JOB_CAUGHT_UP : finish(query_job, out);
        if (line_read(bytes, &line) < 0)
            continue;
        if (line.seq <= query_job->last_seq && log_filter_accepts(&query_job->filter, &line) &&
            line.seq > query_job->after_seq)
            output_line(query_job, &line, out);
        if (line.seq >= query_job->last_seq ||
            (query->limit > 0 && query_job->sent == query->limit))
            return finish(query_job, out);
    }
    return JOB_CONTINUES;
}

void query_job_start(struct reader_jobs *jobs, const struct query_message *query, int client)
{
    static const struct reader_job_ops ops = {step, release};
    static const char *const types[QUERY_FORMAT_COUNT] = {
        [QUERY_FORMAT_LINES] = "application/jsonl",
        [QUERY_FORMAT_EVENTS] = "text/event-stream",
        [QUERY_FORMAT_OCSF] = "application/jsonl",
        [QUERY_FORMAT_CSV] = "text/csv; charset=utf-8",
        [QUERY_FORMAT_INVENTORY] = "application/json",
        [QUERY_FORMAT_SBOM] = "application/vnd.cyclonedx+json",
        [QUERY_FORMAT_SUMMARY] = "application/json",
    };
    struct query_job *query_job =
        reader_jobs_have_room(jobs) ? calloc(1, sizeof(*query_job)) : NULL;
    const uint64_t last = MIN(query->last, (uint64_t)QUERY_LAST_MAX);

    if (!query_job) {
        fd_close(&client);
        return;
    }
    log_filter_init(&query_job->filter, query);
    log_walk_start(&query_job->walk, jobs->directory, NULL, 0);
    query_job->lookback =
        (struct query_lookback){last ? calloc(last, sizeof(uint64_t)) : NULL, last, 0, last};
    query_job->summary =
        query->format == QUERY_FORMAT_SUMMARY ? summary_new(&jobs->settings->address_filter) : NULL;
    if (query->format >= QUERY_FORMAT_COUNT || (last && !query_job->lookback.seqs) ||
        (query->format == QUERY_FORMAT_SUMMARY && !query_job->summary)) {
        release(&query_job->job);
        fd_close(&client);
        return;
    }
    reader_job_start(&query_job->job, jobs, &ops, client, query->tenant, types[query->format]);
    if (last)
        look_back_from(query_job, last_seq_of(query, false));
    else
        read_between(query_job, query->after_seq, last_seq_of(query, true));
}
