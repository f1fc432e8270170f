#include "auditd/writer/retention.h"

#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/formats/units.h"

enum {
    ROUND_MAX_MS = 60000,
    FIRST_ROUND_MS = 500, /* stay out of the way while the gateway starts */
};

static void run_round(struct offload_task *task)
{
    struct retention *retention = CONTAINER_OF(task, struct retention, task);
    const int directory = retention->log->directory;
    const int status =
        retention->to_remove ? maintenance_remove_segment(directory, retention->to_remove) : 0;

    maintenance_run(directory, &retention->limits, &retention->new_report);
    if (status < 0) {
        error_format_cause(&retention->new_report.error, status, "cannot prune the log");
        retention->new_report.to_prune.first_seq = 0;
    }
}

static void finish_round(struct offload_task *task)
{
    struct retention *retention = CONTAINER_OF(task, struct retention, task);

    if (retention->new_report.error.text[0] &&
        strcmp(retention->new_report.error.text, retention->report.error.text) != 0)
        log_line("%s", retention->new_report.error.text);
    if (retention->to_remove)
        retention->pruned_us = retention->report.to_prune.closed_us;
    retention->report = retention->new_report;
    retention->is_busy = false;
    retention->needs_round |= retention->report.has_more;
    retention->log->on_progress(retention->log->owner);
}

int retention_start(struct retention *retention, struct event_base *loop)
{
    retention->task = (struct offload_task){.work = run_round, .done = finish_round};
    retention->due_ms = clock_now_ms() + FIRST_ROUND_MS;
    return offload_init(&retention->offload, loop);
}

static uint64_t round_interval_ms(uint64_t age_ms)
{
    return age_ms > 0 ? MIN(age_ms / 4, (uint64_t)ROUND_MAX_MS) : ROUND_MAX_MS;
}

/* The closed segments may take max_size, less the size of the open segment. */
static void start_round(struct retention *retention)
{
    const struct config *config = retention->log->config;
    const uint64_t size_max = config->audit.size_max;

    retention->limits = (struct maintenance_limits){
        config->audit.retention_ms, size_max - (size_max ? log_segment_size(config) : 0),
        config->audit.compress_after_ms};
    retention->to_remove = retention->prune_seq ? retention->report.to_prune.first_seq : 0;
    retention->prune_seq = 0;
    retention->needs_round = false;
    retention->segments_seen = retention->log->tail.segments_closed;
    retention->due_ms = clock_now_ms() + MIN(round_interval_ms(config->audit.retention_ms),
                                             round_interval_ms(config->audit.compress_after_ms));
    retention->is_busy = offload_submit(&retention->offload, &retention->task) == 0;
}

static void write_prune_record(struct retention *retention)
{
    const struct prune_candidate *to_prune = &retention->report.to_prune;
    struct audit_log *log = retention->log;
    char why[80];

    if (to_prune->by_age)
        TEXT_FORMAT(why, "retention is %s",
                    units_format_duration(retention->limits.retention_ms).text);
    else
        TEXT_FORMAT(why, "max_size is %s", units_format_size(log->config->audit.size_max).text);
    if (signer_client_add_prune(retention->signer, log, to_prune->last_seq, &to_prune->head, why) <
        0)
        return;
    retention->prune_seq = log->tail.seq;
    /* The segment that is about to be removed may hold the log's only checkpoint. */
    ignore_result(signer_client_add_checkpoint(retention->signer, log));
    if (log_write(log) == 0)
        log_sync_start(log);
}

void retention_advance(struct retention *retention)
{
    const struct audit_log *log = retention->log;

    if (retention->is_busy || retention->prune_seq > log->sync.seq)
        return;
    if (retention->report.to_prune.first_seq && !retention->prune_seq)
        write_prune_record(retention);
    else if (retention->prune_seq || retention->needs_round ||
             clock_now_ms() >= retention->due_ms ||
             retention->segments_seen != log->tail.segments_closed)
        start_round(retention);
}
