#include "auditd/writer/retention.h"

#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

enum {
    ROUND_MAX_MS = 60000,
    FIRST_ROUND_MS = 500, /* the gateway has better things to do as it starts */
};

static void work(struct task *task)
{
    struct retention *retention = CONTAINER_OF(task, struct retention, task);
    const int directory = retention->log->directory;
    const int status = retention->to_remove ? shelf_remove(directory, retention->to_remove) : 0;

    shelf_tidy(directory, &retention->terms, &retention->fresh);
    if (status < 0) {
        error_format_cause(&retention->fresh.trouble, status, "cannot prune the log");
        retention->fresh.surplus.first_seq = 0;
    }
}

static void finish(struct task *task)
{
    struct retention *retention = CONTAINER_OF(task, struct retention, task);

    if (retention->fresh.trouble.text[0] &&
        strcmp(retention->fresh.trouble.text, retention->report.trouble.text) != 0)
        log_line("%s", retention->fresh.trouble.text);
    if (retention->to_remove)
        retention->pruned_us = retention->report.surplus.closed_us;
    retention->report = retention->fresh;
    retention->is_busy = false;
    retention->is_wanted |= retention->report.has_more;
    retention->log->on_progress(retention->log->owner);
}

int retention_start(struct retention *retention, struct event_base *loop)
{
    retention->task = (struct task){.work = work, .done = finish};
    retention->due_ms = clock_now_ms() + FIRST_ROUND_MS;
    return offload_init(&retention->offload, loop);
}

static uint64_t round_for(uint64_t age_ms)
{
    return age_ms > 0 ? MIN(age_ms / 4, (uint64_t)ROUND_MAX_MS) : ROUND_MAX_MS;
}

/* The open segment needs its part of max_size too. */
static void start_round(struct retention *retention)
{
    const struct config *config = retention->log->config;
    const uint64_t size_max = config->audit.size_max;

    retention->terms = (struct shelf_terms){config->audit.retention_ms,
                                            size_max - (size_max ? log_segment_size(config) : 0),
                                            config->audit.pack_after_ms};
    retention->to_remove = retention->prune_seq ? retention->report.surplus.first_seq : 0;
    retention->prune_seq = 0;
    retention->is_wanted = false;
    retention->segments_seen = retention->log->segments_closed;
    retention->due_ms = clock_now_ms() + MIN(round_for(config->audit.retention_ms),
                                             round_for(config->audit.pack_after_ms));
    retention->is_busy = offload_submit(&retention->offload, &retention->task) == 0;
}

static void announce_prune(struct retention *retention)
{
    const struct surplus *surplus = &retention->report.surplus;
    struct log *log = retention->log;
    char why[80];

    if (surplus->by_age)
        TEXT_FORMAT(why, "retention is %s",
                    units_format_duration(retention->terms.retention_ms).text);
    else
        TEXT_FORMAT(why, "max_size is %s", units_format_size(log->config->audit.size_max).text);
    if (sealer_add_prune(retention->sealer, log, surplus->last_seq, &surplus->head, why) < 0)
        return;
    retention->prune_seq = log->tail.seq;
    /* The segment may hold the only one. */
    ignore_result(sealer_add_checkpoint(retention->sealer, log));
    if (log_write(log) == 0)
        log_sync_start(log);
}

void retention_advance(struct retention *retention)
{
    const struct log *log = retention->log;

    if (retention->is_busy || retention->prune_seq > log->sync.seq)
        return;
    if (retention->report.surplus.first_seq && !retention->prune_seq)
        announce_prune(retention);
    else if (retention->prune_seq || retention->is_wanted || clock_now_ms() >= retention->due_ms ||
             retention->segments_seen != log->segments_closed)
        start_round(retention);
}
