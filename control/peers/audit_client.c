#include "control/peers/audit_client.h"

#include "control/base/waiter.h"
#include "control/policy/cache.h"

static void ask(struct control *control)
{
    channel_send(worker_channel(&control->worker, ROLE_AUDITD, 0), MESSAGE_FLUSH,
                 &control->journal.asked);
}

uint64_t journal_flush(struct control *control, bool signs)
{
    struct flush_message *asked = &control->journal.asked;

    if (control_is_read_only(control)) /* there is no auditd to wait for */
        return 0;
    asked->serial++;
    if (signs)
        asked->signing = asked->serial;
    ask(control);
    return asked->serial;
}

static void take_state(struct control *control, const struct log_state_message *state)
{
    struct journal *journal = &control->journal;
    const bool may_lack_policies =
        state->pruned_us != journal->state.pruned_us || state->failure != journal->state.failure;

    journal->state = *state;
    if (may_lack_policies && state->failure == 0)
        policies_log_again(control, state->pruned_us);
}

void journal_handle(struct control *control, const struct peer *from, const struct message *message)
{
    struct journal *journal = &control->journal;

    if (message->type == MESSAGE_LOG_STATE)
        take_state(control, &message->body.log_state);
    else if (message->type == MESSAGE_EXPORT_STATE)
        journal->exports = message->body.export_state;
    else if (message->type == MESSAGE_OPENED && from->role == ROLE_AUDITD &&
             journal->asked.serial > 0)
        ask(control);
    waiters_resume(&journal->waiters);
}
