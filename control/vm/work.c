#include "control/vm/work.h"

#include "control/vm/execs.h"
#include "control/vm/rescue.h"

enum {
    BACKGROUND_CHECKS_MAX = 2,
    /* Keeps a sandbox briefly after a check, for a client that looks once its command has ended. */
    GRACE_MS = 3000,
};

int vm_work_update(struct vm *vm, const json_t *members)
{
    const size_t path_count = json_object_size(vm->work.paths);

    work_merge(&vm->work, members);
    /* A stopped VM's disk cannot change, so its fingerprint holds unless a path was added. */
    if (!vm_has_stopped(vm) || json_object_size(vm->work.paths) != path_count)
        work_note_activity(&vm->work);
    return vm_save(vm);
}

/* The fingerprint is remembered only if the files cannot have changed since it was requested. */
static void on_fingerprint(void *owner, struct keeper_reply *reply)
{
    struct vm *vm = owner;
    struct vm_work *work = &vm->work;

    work->pending_checks--;
    if (vm->is_being_removed || json_count(reply->context, "activity") != work->activity)
        return;
    work->is_unreadable = reply->status < 0 && vm_has_stopped(vm);
    if (work->is_unreadable)
        log_line("%s is kept: %s", vm->link->identity.name, reply->error.text);
    if (reply->status < 0 || json_is_true(json_object_get(reply->context, "has_commands")))
        return;
    work->has_fingerprint = true;
    work->fingerprint = reply->size;
    ignore_result(vm_save(vm));
}

int vm_work_request_fingerprint(struct vm *vm, struct keeper_client_request **request,
                                struct error *error)
{
    json_t *command = json_pack("[s]", "fingerprint"), *unused;
    const char *path;

    json_object_foreach(vm->work.paths, path, unused)
        json_array_append_new(command, json_string(path));

    json_t *body = json_pack("{ss s{so ss}}", "order", "fingerprint", "request", "command", command,
                             "user", vm->spec.user ? vm->spec.user : "");
    const int status = rescue_send_request(vm, body, NULL, 0, request, error);

    if (status < 0)
        return status;
    (*request)->on_complete = on_fingerprint;
    (*request)->owner = vm;
    (*request)->context = json_pack("{sI sb}", "activity", (json_int_t)vm->work.activity,
                                    "has_commands", execs_are_running(vm));
    vm->work.pending_checks++;
    return 0;
}

void vm_work_check_in_background(struct vm *vm)
{
    struct keeper_client_request *request;

    if (work_get_state(&vm->work) != WORK_UNKNOWN || vm->work.pending_checks > 0 ||
        !vm->set->process->is_serving)
        return;
    if (rescue_is_running(vm) || rescues_count_busy(vm->set) < BACKGROUND_CHECKS_MAX)
        vm->work.is_unreadable = vm_work_request_fingerprint(vm, &request, &(struct error){0}) < 0;
}

bool vm_is_due_for_removal(const struct vm *vm, uint64_t now_us)
{
    uint64_t keep_ms = control_config(vm->set->process)->vm.keep_stopped_ms;

    if (vm->spec.ephemeral && vm_tracks_work(vm) && !vm->work.linger)
        keep_ms = 0;
    return work_get_state(&vm->work) == WORK_NONE &&
           now_us > vm->report.ended_us + keep_ms * 1000 && rescue_idle_ms(vm) > GRACE_MS;
}

bool vm_is_evictable(const struct vm *vm)
{
    return vm_tracks_work(vm) && vm->spec.ephemeral && vm_has_stopped(vm) &&
           work_get_state(&vm->work) != WORK_WAITING;
}
