#include "auditd/writer/signer_client.h"

#include <poll.h>
#include <sys/socket.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"

enum {
    ANSWER_WAIT_MS = 100,
    LAST_ANSWER_WAIT_MS = 1500,
    RETRY_MS = 400,
    COMPLAINT_MS = 30000,
};

void sealer_handle(struct sealer *sealer, const struct message *message)
{
    sealer->is_ready = message->type == MESSAGE_SEALED;
    sealer->failed_ms = 0;
}

static int ask(struct sealer *sealer, struct seal *seal, unsigned wait_ms)
{
    const struct seal_message request = {++sealer->serial, *seal};
    struct pollfd answer = {sealer->keyd->watch.fd, POLLIN, 0};
    struct message message;

    if (channel_send(sealer->keyd, MESSAGE_SEAL, &request) < 0)
        return -ENOTCONN;
    /* Before its own may come the answers that earlier requests gave up on. */
    while (poll(&answer, 1, (int)wait_ms) > 0 &&
           channel_receive(answer.fd, ROLE_KEYD, MSG_DONTWAIT, &message) == 0) {
        message_release(&message);
        if (message.type == MESSAGE_SEALED && message.body.seal.serial == request.serial) {
            *seal = message.body.seal.seal;
            return 0;
        }
    }
    return -ETIMEDOUT;
}

static void complain(struct log *log)
{
    struct record record;

    record_begin_alert(&record, NULL, REASON_CHECKPOINT_FAILED, "keyd does not answer");
    log_add_own(log, clock_wall_us(), &record);
}

static int ask_if_likely(struct sealer *sealer, struct log *log, struct seal *seal)
{
    const bool is_likely = sealer->is_ready && (sealer->failed_ms == 0 ||
                                                clock_now_ms() > sealer->failed_ms + RETRY_MS);

    if (is_likely && ask(sealer, seal, ANSWER_WAIT_MS) == 0) {
        sealer->failed_ms = sealer->failing_since_ms = 0;
        sealer->has_complained = false;
        return 0;
    }

    const uint64_t now_ms = clock_now_ms();
    sealer->failed_ms = is_likely ? now_ms : sealer->failed_ms;
    sealer->failing_since_ms = sealer->failing_since_ms ? sealer->failing_since_ms : now_ms;
    if (!sealer->has_complained && now_ms > sealer->failing_since_ms + COMPLAINT_MS) {
        sealer->has_complained = true;
        complain(log);
    }
    return -EAGAIN;
}

/* By the wall clock, which is what a verifier sees, and whichever way that has been stepped. */
bool sealer_is_due(const struct sealer *sealer, const struct log *log)
{
    const struct seal *last = &sealer->checkpoint;
    const uint64_t now_us = clock_wall_us();

    return last->interval_ms != log->config->audit.checkpoint_ms ||
           MAX(now_us, last->time_us) - MIN(now_us, last->time_us) >= last->interval_ms * 1000;
}

static struct seal draft_checkpoint(const struct log *log)
{
    return (struct seal){RECORD_CHECKPOINT, log->tail.id, log->tail.seq, log->tail.head,
                         .interval_ms = log->config->audit.checkpoint_ms};
}

static void add_checkpoint(struct sealer *sealer, struct log *log, const struct seal *seal)
{
    struct record record;

    sealer->checkpoint = *seal;
    seal_begin_record(seal, &record);
    TEXT_COPY(sealer->checkpoint_line, log_add_own(log, seal->time_us, &record));
}

int sealer_add_checkpoint(struct sealer *sealer, struct log *log)
{
    struct seal seal = draft_checkpoint(log);
    const int status = ask_if_likely(sealer, log, &seal);

    if (status == 0)
        add_checkpoint(sealer, log, &seal);
    return status;
}

int sealer_add_prune(struct sealer *sealer, struct log *log, uint64_t length,
                     const struct digest *head, const char *why)
{
    struct seal seal = {RECORD_PRUNE, log->tail.id, length, .head = *head};
    const int status = ask_if_likely(sealer, log, &seal);
    struct record record;

    if (status < 0)
        return status;
    seal_begin_record(&seal, &record);
    record_add_text(&record, FIELD_DETAIL, why);
    log_add_own(log, seal.time_us, &record);
    return 0;
}

void sealer_add_ending(struct sealer *sealer, struct log *log)
{
    struct record record;

    record_begin(&record, RECORD_GATEWAY, NULL);
    record_add_text(&record, FIELD_EVENT, "stop");
    record_add_text(&record, FIELD_DETAIL, "postern " POSTERN_VERSION);
    log_add_own(log, clock_wall_us(), &record);

    struct seal seal = draft_checkpoint(log);
    if (ask(sealer, &seal, LAST_ANSWER_WAIT_MS) == 0)
        add_checkpoint(sealer, log, &seal);
    else
        complain(log);
}
