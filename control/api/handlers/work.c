/* /v1/sandboxes/{id}/work, and the check for work before a sandbox is removed. */
#include <limits.h>

#include "control/api/handlers/common.h"
#include "control/api/handlers/handlers.h"
#include "control/api/server/auth.h"
#include "control/api/server/call.h"
#include "control/api/server/problem.h"
#include "control/base/body.h"
#include "control/db/db.h"
#include "control/sandbox/sandbox.h"
#include "control/vm/keeper_client.h"
#include "control/vm/vm.h"
#include "control/vm/work.h"
#include "control/vm/work_state.h"

#define ORIGIN_SIZE_MAX (256 * KIB)

enum {
    CHECK_WAIT_MS = VM_BOOT_WAIT_MS + 600000
};

static void reply_with_state(struct api_call *call, enum work_state state)
{
    const struct vm_work *work = &call->sandbox->vm->work;
    json_t *description = json_pack("{ss s{} s{} sb}", "work", work_state_name(state), "paths",
                                    "origin", "linger", work->linger);

    json_object_update(json_object_get(description, "paths"), work->paths);
    if (call->caller.role == CALLER_OPERATOR) /* the origin has paths on the host */
        json_object_update(json_object_get(description, "origin"), work->origin);
    call_reply(call, 200, description);
}

static void reply_with_known_state(struct api_call *call)
{
    reply_with_state(call, work_get_state(&call->sandbox->vm->work));
}

static void reply_after_check(struct api_call *call, const void *result)
{
    const struct keeper_reply *reply = result;

    if (call_check_keeper_reply(call, reply, PROBLEM_WRONG_STATE))
        reply_with_state(call, work_differs(&call->sandbox->vm->work, reply->size) ? WORK_WAITING
                                                                                   : WORK_NONE);
}

/* A paused guest cannot be asked, and a stopped guest's fingerprint cannot change. */
static bool needs_check(const struct vm *vm)
{
    return vm_tracks_work(vm) && vm->report.state != VM_PAUSED &&
           (!vm_has_stopped(vm) || !vm->work.has_fingerprint);
}

static void start_check(struct api_call *call, call_result_step *next)
{
    struct keeper_client_request *request;
    struct error error;

    if (vm_work_request_fingerprint(call->sandbox->vm, &request, &error) < 0)
        call_fail(call, PROBLEM_UNAVAILABLE, "%s", error.text);
    else
        call_wait_for_keeper(call, request, next, CHECK_WAIT_MS);
}

void work_get(struct api_call *call)
{
    CLEANUP(json_release) json_t *parameters = call_read_query(call, "check");

    if (!parameters || !call_find_vm(call, VM_ANY_STATE))
        return;
    if (strcmp(json_text(parameters, "check"), "true") == 0 && needs_check(call->sandbox->vm))
        start_check(call, reply_after_check);
    else
        reply_with_known_state(call);
}

/* Copies `given` to `resolved`, with each path resolved against the sandbox's working directory. */
static int resolve_paths(const struct api_call *call, json_t *given, json_t *resolved,
                         struct error *error)
{
    CLEANUP(json_release)
    json_t *all = json_copy(call->sandbox->vm->work.paths);
    const char *asked;
    json_t *value;
    uint64_t fingerprint;
    char path[PATH_MAX];

    if (given && !json_is_object(given))
        return FAIL(error, -EINVAL, "paths must map each path to its fingerprint");
    json_object_foreach(given, asked, value) {
        if (slice_to_number(json_slice(value), 16, UINT64_MAX, &fingerprint) < 0)
            return FAIL(error, -EINVAL, "a fingerprint is up to 16 hexadecimal digits");

        const int status = files_resolve_directory(call, asked, path, error);
        if (status < 0)
            return status;
        json_object_set(resolved, path, value);
    }
    json_object_update(all, resolved);
    if (json_object_size(all ? all : resolved) > WORK_PATHS_MAX)
        return FAIL(error, -EINVAL, "work is kept under up to %d paths", WORK_PATHS_MAX);
    return 0;
}

static int check_origin(const struct api_call *call, struct error *error)
{
    const json_t *origin = body_get(call->body, "origin");
    const json_t *earlier = call->sandbox->vm->work.origin;

    if (!origin)
        return 0;
    /* The operator's CLI writes to the host paths that the origin names. */
    if (call->caller.role != CALLER_OPERATOR)
        return FAIL(error, -EPERM, "only the operator may give origin");

    CLEANUP(json_release) json_t *merged = earlier ? json_copy((json_t *)earlier) : json_object();
    if (json_object_update(merged, (json_t *)origin) < 0 ||
        json_dumpb(merged, NULL, 0, JSON_COMPACT) > ORIGIN_SIZE_MAX)
        return FAIL(error, -EINVAL, "origin must be an object of up to %zu KiB",
                    ORIGIN_SIZE_MAX / KIB);
    return 0;
}

static void reply_after_limits_sent(struct api_call *call, const void *result)
{
    if (call_check_keeper_reply(call, result, PROBLEM_SANDBOX_UNKNOWN))
        reply_with_known_state(call);
}

void work_patch(struct api_call *call)
{
    CLEANUP(json_release) json_t *paths = json_object();
    struct error error;

    if (!call_find_vm(call, VM_ANY_STATE))
        return;

    struct vm *vm = call->sandbox->vm;
    const bool was_tracked = vm_tracks_work(vm);
    int status = body_check_members(call->body, "paths origin linger", &error);
    if (status == 0)
        status = body_check_boolean(call->body, "linger", &error);
    if (status == 0)
        status = check_origin(call, &error);
    if (status == 0)
        status = resolve_paths(call, body_get(call->body, "paths"), paths, &error);
    if (status < 0) {
        call_fail_with_error(call, status, &error);
        return;
    }
    json_object_set(call->body, "paths", paths);
    if (vm_work_update(vm, call->body) < 0)
        call_fail(call, PROBLEM_UNAVAILABLE, "cannot store it: %s", db_failure(&call->control->db));
    else if (!was_tracked && vm_tracks_work(vm) && !vm_has_stopped(vm))
        call_wait_for_keeper(call, vm_send_limits(vm), reply_after_limits_sent, CALL_WAIT_MS);
    else
        reply_with_known_state(call);
}

static void refuse(struct api_call *call, const char *has, const char *cause)
{
    const char *name = call->sandbox->link.identity.name;

    call_fail(call, PROBLEM_WORK_WAITING,
              "%s %s work that has not been pulled%s%s; get it with 'postern workspace pull %s', "
              "or discard it with 'postern rm --force %s'",
              name, has, cause[0] ? ", since " : "", cause, name, name);
}

static void continue_if_unchanged(struct api_call *call, const void *result)
{
    const struct keeper_reply *reply = result;
    const bool is_being_removed = call->sandbox->state == SANDBOX_REMOVING;

    if (!is_being_removed && reply->status < 0)
        refuse(call, "may have", reply->error.text);
    else if (!is_being_removed && work_differs(&call->sandbox->vm->work, reply->size))
        refuse(call, "has", "");
    else
        call->after_check(call);
}

void work_require_none(struct api_call *call, call_step *next)
{
    const struct vm *vm = call->sandbox->vm;
    const bool may_have_work = vm_tracks_work(vm) && call->sandbox->state == SANDBOX_RUNNING;

    call->after_check = next;
    if (may_have_work && needs_check(vm))
        start_check(call, continue_if_unchanged);
    else if (!may_have_work || work_get_state(&vm->work) == WORK_NONE)
        next(call);
    else if (work_get_state(&vm->work) == WORK_UNKNOWN)
        refuse(call, "may have", "it is paused");
    else
        refuse(call, "has", "");
}
