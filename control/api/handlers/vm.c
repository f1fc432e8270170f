#include "control/api/handlers/vm.h"

#include "control/sandbox/report.h"
#include "control/vm/launch_spec.h"

bool call_find_vm(struct api_call *call, enum vm_need need)
{
    const struct sandbox *sandbox = call_find_sandbox(call);

    if (!sandbox)
        return false;
    if (!sandbox->vm)
        call_fail(call, PROBLEM_WRONG_STATE,
                  "that works only in a sandbox that Postern started, and this one is attached");
    else if (sandbox->state != SANDBOX_RUNNING)
        call_fail(call, PROBLEM_WRONG_STATE, "the sandbox is being %s",
                  sandbox->state == SANDBOX_STARTING ? "started" : "removed");
    else if (need >= NEEDS_GUEST && sandbox->vm->report.state == VM_ENDED)
        call_fail(call, PROBLEM_WRONG_STATE, "the sandbox has stopped: %s",
                  reason_describe(sandbox->vm->report.reason)->meaning);
    else if ((need == NEEDS_DISK || need == NEEDS_RUNNING) &&
             sandbox->vm->report.state == VM_PAUSED)
        call_fail(call, PROBLEM_WRONG_STATE, "the sandbox is paused; resume it first");
    else
        return true;
    return false;
}

void lifecycle_await(struct api_call *call, struct keeper_request *order, call_step *next,
                     uint64_t limit_ms)
{
    if (order)
        call_wait(call, &order->waiters, next, limit_ms);
    else
        call_fail(call, PROBLEM_UNAVAILABLE, "the sandbox's keeper cannot be reached");
}

bool lifecycle_check_answer(struct api_call *call, enum api_problem absent)
{
    const struct order_done_message *answer = &call->control->order_answer;
    const int status = answer->status;

    if (status < 0)
        call_fail(call,
                  status == -ENOENT                        ? absent
                  : status == -EINVAL                      ? PROBLEM_BAD_REQUEST
                  : status == -EFBIG || status == -ENOSPC  ? PROBLEM_TOO_LARGE
                  : status == -EDQUOT                      ? PROBLEM_DISK_FULL
                  : status == -EEXIST                      ? PROBLEM_NAME_TAKEN
                  : status == -EBUSY || status == -EBADMSG ? PROBLEM_WRONG_STATE
                                                           : PROBLEM_UNAVAILABLE,
                  "%s", answer->error.text);
    return status == 0;
}

static void describe(struct api_call *call)
{
    if (lifecycle_check_answer(call, PROBLEM_SANDBOX_UNKNOWN))
        call_reply(call, 200, sandbox_describe(call->sandbox));
}

static void give_order(struct api_call *call, const char *name, enum vm_need need)
{
    if (call_find_vm(call, need))
        lifecycle_await(call, vm_order(call->sandbox, json_pack("{ss}", "order", name), NULL, 0),
                        describe, CALL_WAIT_MS);
}

void vm_handle_pause(struct api_call *call)
{
    give_order(call, "pause", NEEDS_GUEST);
}

void vm_handle_resume(struct api_call *call)
{
    give_order(call, "resume", NEEDS_GUEST);
}

void vm_handle_kill(struct api_call *call)
{
    if (!call_find_vm(call, NEEDS_KEEPER))
        return;
    if (call->sandbox->vm->report.state == VM_ENDED)
        call_reply(call, 200, sandbox_describe(call->sandbox));
    else
        give_order(call, "stop", NEEDS_KEEPER);
}

void vm_handle_extend(struct api_call *call)
{
    uint64_t lifetime_ms = 0;
    struct error error = {.text = "give timeout: how long from now the sandbox is to last"};
    struct record record;

    if (body_check_members(call->body, "timeout", &error) < 0 ||
        body_read_duration(call->body, "timeout", &lifetime_ms, &error) < 0 || lifetime_ms == 0) {
        call_fail(call, PROBLEM_BAD_REQUEST, "%s", error.text);
    } else if (call_find_vm(call, NEEDS_GUEST)) {
        call->sandbox->vm->plan.terms.ephemeral = false;
        json_object_del(json_object_get(call->sandbox->vm->facts, "request"), "ephemeral");
        sandbox_begin_record(call->sandbox, "extend", &record);
        record_add_number(&record, FIELD_DURATION_MS, lifetime_ms);
        recorder_note(&call->control->worker.recorder, &record);
        lifecycle_await(call, vm_set_lifetime(call->sandbox, lifetime_ms), describe, CALL_WAIT_MS);
    }
}
