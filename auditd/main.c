/*
 * auditd, the log's only writer. While records keep coming it looks at the rings every few
 * milliseconds, so producers make no system call. When they stop, it sleeps until the doorbell.
 */
#include <sys/eventfd.h>

#include "auditd/intake.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/worker/worker.h"

enum {
    POLL_MS = 20,
    RETRY_MS = 200,
    FLUSH_BATCHES_MAX = 64, /* so that a flood cannot hold up the heartbeat */
};

struct auditd {
    struct worker worker;
    struct intake intake;
    struct log log;
    struct watch doorbell;
    struct timer poll;
    bool failing;
};

/* Returns 1 if more is waiting, 0 if not. While writing fails, the rings fill and contacts stop. */
static int move_batch(struct auditd *auditd)
{
    bool all =
        buffer_size(&auditd->log.pending) == 0 && intake_gather(&auditd->intake, &auditd->log);
    int status = log_write(&auditd->log);

    if (status < 0 && !auditd->failing)
        log_line("cannot write the log: %s", strerror(-status));
    if (status == 0 && auditd->failing)
        log_line("the log is being written again");
    auditd->failing = status < 0;
    if (status < 0)
        return status;
    intake_free_gathered(&auditd->intake);
    return !all;
}

static void on_poll(void *owner)
{
    struct auditd *auditd = owner;
    uint64_t before = auditd->log.seq;
    int status = move_batch(auditd);

    if (status != 0)
        timer_start(&auditd->poll, status < 0 ? RETRY_MS : 0);
    else if (auditd->log.seq != before || !intake_request_wake(&auditd->intake))
        timer_start(&auditd->poll, POLL_MS);
}

static void on_doorbell(void *owner, unsigned ready)
{
    struct auditd *auditd = owner;
    eventfd_t count;

    (void)ready;
    eventfd_read(auditd->doorbell.fd, &count);
    timer_ensure(&auditd->poll, 0);
}

static void on_message(void *owner, struct peer *from, struct message *message)
{
    struct auditd *auditd = owner;

    if (message->type != MESSAGE_FLUSH && message->type != MESSAGE_STOP)
        return;
    for (unsigned batch = 0; message->type == MESSAGE_STOP || batch < FLUSH_BATCHES_MAX; batch++)
        if (move_batch(auditd) <= 0)
            break;
    timer_ensure(&auditd->poll, POLL_MS);
    if (message->type == MESSAGE_STOP)
        log_sync(&auditd->log);
    else
        channel_send(&from->channel, MESSAGE_FLUSHED, &message->body.serial);
}

static void record_torn_line(struct log *log, int size)
{
    struct record record;

    record_begin(&record, RECORD_GATEWAY, NULL);
    record_add_text(&record, FIELD_EVENT, "recover");
    record_add_reason(&record, REASON_TORN_RECORD);
    record_add_number(&record, FIELD_SIZE, (uint64_t)size);
    INVARIANT(log_add(log, clock_wall_us(), buffer_slice(&record.body), ~0U) == 0);
}

static int start(struct auditd *auditd, struct error *error)
{
    struct worker *worker = &auditd->worker;
    int status = worker_init(worker, ROLE_AUDITD, on_message, auditd, error);
    if (status < 0)
        return status;

    const struct config *config = &worker->settings->config;
    int *descriptors = worker->hello.descriptors;
    watch_init(&auditd->doorbell, worker->loop, fd_take(&descriptors[HELLO_DOORBELL]), on_doorbell,
               auditd);
    watch_want(&auditd->doorbell, WATCH_READ);
    timer_init(&auditd->poll, worker->loop, on_poll, auditd);
    timer_start(&auditd->poll, 0);

    status = intake_open(&auditd->intake, descriptors[HELLO_RING], config->workers, error);
    if (status == 0)
        status = worker_confine(worker, RIGHT_WRITE_HOME | RIGHT_THREADS, error);
    if (status == 0)
        status = log_open(&auditd->log, worker->loop, worker->home, config->segment_size,
                          config->gateway_name, error);
    if (status < 0)
        return status;
    intake_resume(&auditd->intake, auditd->log.seq);
    if (status > 0)
        record_torn_line(&auditd->log, status);
    return 0;
}

int main(void)
{
    static struct auditd auditd;
    struct error error;

    return worker_run(&auditd.worker, start(&auditd, &error), &error);
}
