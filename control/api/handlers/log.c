#include "control/api/handlers/log.h"

#include "control/api/handlers/records.h"
#include "control/peers/audit_client.h"

enum {
    STATE_WAIT_MS = 1000
};

void log_await_state(struct api_call *call, call_step *next)
{
    journal_flush(call->control, false);
    call_wait(call, &call->control->journal.waiters, next, STATE_WAIT_MS);
    call->on_timeout = next;
}

json_t *log_describe_exporters(const struct control *control)
{
    const struct config *config = control_config(control);
    const struct journal *journal = &control->journal;
    json_t *all = json_array();

    for (uint32_t i = 0; i < config->exporters.count; i++) {
        const struct export_state *state = &journal->exports.all[i];
        json_array_append_new(
            all, json_pack("{ss ss sI sI sI so}", "name", config->exporters.all[i].name, "type",
                           exporter_kind_name(config->exporters.all[i].kind), "seq",
                           (json_int_t)state->seq, "behind",
                           (json_int_t)(journal->state.seq - MIN(journal->state.seq, state->seq)),
                           "failures", (json_int_t)state->failures, "failure",
                           state->failure[0] ? json_string(state->failure) : json_null()));
    }
    return all;
}

static void reply_with_state(struct api_call *call)
{
    const struct log_state_message *state = &call->control->journal.state;

    call_reply(call, 200,
               json_pack("{sI sI sb sI so? so}", "seq", (json_int_t)state->seq, "size",
                         (json_int_t)state->size, "writable", state->failure == 0, "lost",
                         (json_int_t)state->counts.lost, "checkpoint",
                         json_parse(slice_of(state->checkpoint_line), NULL), "exporters",
                         log_describe_exporters(call->control)));
}

void log_get(struct api_call *call)
{
    log_await_state(call, reply_with_state);
}

void log_checkpoint(struct api_call *call)
{
    struct journal *journal = &call->control->journal;

    if (call->serial == 0)
        call->serial = journal_flush(call->control, true);
    if (journal->state.done.signing >= call->serial)
        call_reply(call, 200, json_parse(slice_of(journal->state.checkpoint_line), NULL));
    else if (journal->state.failure < 0 && journal->state.done.serial >= call->serial)
        call_fail(call, PROBLEM_UNAVAILABLE, "the log cannot be written: %s",
                  strerror(-journal->state.failure));
    else
        call_wait_again(call, &journal->waiters, log_checkpoint);
}

void log_verify(struct api_call *call)
{
    records_pass_to_reader(call, MESSAGE_VERIFY, NULL);
}
