#include "control/peers/audit_client.h"

#include "control/base/waiter.h"
#include "control/policy/store.h"

static void send_flush(struct audit_client *audit)
{
    channel_send(worker_channel(&audit->process->worker, ROLE_AUDITD, 0), MESSAGE_FLUSH,
                 &audit->last_flush);
}

uint64_t audit_client_flush(struct audit_client *audit, bool checkpoint)
{
    if (control_is_read_only(audit->process)) /* there is no auditd to wait for */
        return 0;
    audit->last_flush.serial++;
    if (checkpoint)
        audit->last_flush.signing = audit->last_flush.serial;
    send_flush(audit);
    return audit->last_flush.serial;
}

static void on_log_state(struct audit_client *audit, const struct log_state_message *state)
{
    const bool may_lack_policies =
        state->pruned_us != audit->state.pruned_us || state->failure != audit->state.failure;

    audit->state = *state;
    if (may_lack_policies && state->failure == 0)
        policy_store_log_missing(audit->policies, state->pruned_us);
}

void audit_client_handle(struct audit_client *audit, const struct peer *from,
                         const struct message *message)
{
    if (message->type == MESSAGE_LOG_STATE)
        on_log_state(audit, &message->body.log_state);
    else if (message->type == MESSAGE_EXPORT_STATE)
        audit->exports = message->body.export_state;
    else if (message->type == MESSAGE_OPENED && from->role == ROLE_AUDITD &&
             audit->last_flush.serial > 0)
        send_flush(audit); /* auditd has restarted, and may have missed the request */
    waiters_resume(&audit->waiters, NULL);
}

int audit_client_check_writable(const struct audit_client *audit, struct error *error)
{
    if (audit->state.failure == 0 || control_config(audit->process)->audit.drops)
        return 0;
    if (audit->state.failure == -ENOSPC)
        return FAIL_REASON(error, -ENOSPC, REASON_DISK_FULL,
                           "the audit log cannot be written, since its disk is full");
    return FAIL(error, -EIO, "the audit log cannot be written, since its disk has failed");
}

json_t *audit_client_describe_exporters(const struct audit_client *audit)
{
    const struct config *config = control_config(audit->process);
    json_t *all = json_array();

    for (uint32_t i = 0; i < config->exporters.count; i++) {
        const struct export_state *state = &audit->exports.all[i];
        json_array_append_new(
            all, json_pack("{ss ss sI sI sI so}", "name", config->exporters.all[i].name, "type",
                           exporter_kind_name(config->exporters.all[i].kind), "seq",
                           (json_int_t)state->seq, "behind",
                           (json_int_t)(audit->state.seq - MIN(audit->state.seq, state->seq)),
                           "failures", (json_int_t)state->failures, "failure",
                           state->failure[0] ? json_string(state->failure) : json_null()));
    }
    return all;
}
