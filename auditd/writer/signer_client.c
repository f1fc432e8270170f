#include "auditd/writer/signer_client.h"

#include <poll.h>
#include <sys/socket.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"

enum {
    REPLY_TIMEOUT_MS = 100,
    STOP_REPLY_TIMEOUT_MS = 1500,
    RETRY_MS = 400,
    ALERT_AFTER_MS = 30000,
};

void signer_client_handle(struct signer_client *signer, const struct message *message)
{
    signer->is_ready = message->type == MESSAGE_SIGNED;
    signer->failed_ms = 0;
}

static int request_signature(struct signer_client *signer, struct signed_statement *statement,
                             unsigned wait_ms)
{
    const struct sign_message request = {++signer->serial, *statement};
    struct pollfd reply = {signer->keyd->watch.fd, POLLIN, 0};
    struct message message;

    if (channel_send(signer->keyd, MESSAGE_SIGN, &request) < 0)
        return -ENOTCONN;
    /* Late replies to requests that timed out may arrive before the reply to this one. */
    while (poll(&reply, 1, (int)wait_ms) > 0 &&
           channel_receive(reply.fd, ROLE_KEYD, MSG_DONTWAIT, &message) == 0) {
        message_release(&message);
        if (message.type == MESSAGE_SIGNED && message.body.sign.serial == request.serial) {
            *statement = message.body.sign.seal;
            return 0;
        }
    }
    return -ETIMEDOUT;
}

static void add_failure_alert(struct audit_log *log)
{
    struct record record;

    record_begin_alert(&record, NULL, REASON_CHECKPOINT_FAILED, "keyd does not answer");
    log_add_internal(log, clock_wall_us(), &record);
}

/*
 * Leaves a pause after a timeout, because each try can block the log. Raises an alert when signing
 * has been failing for ALERT_AFTER_MS.
 */
static int try_request_signature(struct signer_client *signer, struct audit_log *log,
                                 struct signed_statement *statement)
{
    const bool should_try = signer->is_ready && (signer->failed_ms == 0 ||
                                                 clock_now_ms() > signer->failed_ms + RETRY_MS);

    if (should_try && request_signature(signer, statement, REPLY_TIMEOUT_MS) == 0) {
        signer->failed_ms = signer->failing_since_ms = 0;
        signer->has_alerted = false;
        return 0;
    }

    const uint64_t now_ms = clock_now_ms();
    signer->failed_ms = should_try ? now_ms : signer->failed_ms;
    signer->failing_since_ms = signer->failing_since_ms ? signer->failing_since_ms : now_ms;
    if (!signer->has_alerted && now_ms > signer->failing_since_ms + ALERT_AFTER_MS) {
        signer->has_alerted = true;
        add_failure_alert(log);
    }
    return -EAGAIN;
}

/* Uses the wall clock, as a verifier does. A step of the clock in either direction counts. */
bool signer_client_is_due(const struct signer_client *signer, const struct audit_log *log)
{
    const struct signed_statement *last = &signer->checkpoint;
    const uint64_t now_us = clock_wall_us();

    return last->interval_ms != log->config->audit.checkpoint_ms ||
           MAX(now_us, last->time_us) - MIN(now_us, last->time_us) >= last->interval_ms * 1000;
}

static struct signed_statement unsigned_checkpoint(const struct audit_log *log)
{
    return (struct signed_statement){RECORD_CHECKPOINT, log->tail.id, log->tail.seq, log->tail.head,
                                     .interval_ms = log->config->audit.checkpoint_ms};
}

static void add_checkpoint(struct signer_client *signer, struct audit_log *log,
                           const struct signed_statement *statement)
{
    struct record record;

    signer->checkpoint = *statement;
    statement_begin_record(statement, &record);
    TEXT_COPY(signer->checkpoint_line, log_add_internal(log, statement->time_us, &record));
}

int signer_client_add_checkpoint(struct signer_client *signer, struct audit_log *log)
{
    struct signed_statement statement = unsigned_checkpoint(log);
    const int status = try_request_signature(signer, log, &statement);

    if (status == 0)
        add_checkpoint(signer, log, &statement);
    return status;
}

int signer_client_add_prune(struct signer_client *signer, struct audit_log *log, uint64_t length,
                            const struct digest *head, const char *why)
{
    struct signed_statement statement = {RECORD_PRUNE, log->tail.id, length, .head = *head};
    const int status = try_request_signature(signer, log, &statement);
    struct record record;

    if (status < 0)
        return status;
    statement_begin_record(&statement, &record);
    record_add_text(&record, FIELD_DETAIL, why);
    log_add_internal(log, statement.time_us, &record);
    return 0;
}

void signer_client_add_stop(struct signer_client *signer, struct audit_log *log, const char *event)
{
    struct record record;

    record_begin(&record, RECORD_GATEWAY, NULL);
    record_add_text(&record, FIELD_EVENT, event);
    record_add_text(&record, FIELD_DETAIL, "postern " POSTERN_VERSION);
    log_add_internal(log, clock_wall_us(), &record);

    struct signed_statement statement = unsigned_checkpoint(log);
    if (request_signature(signer, &statement, STOP_REPLY_TIMEOUT_MS) == 0)
        add_checkpoint(signer, log, &statement);
    else
        add_failure_alert(log);
}
