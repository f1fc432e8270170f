#include "control/api/handlers/work.h"

#include <limits.h>

#include "control/api/handlers/files.h"
#include "control/api/handlers/vm.h"
#include "control/vm/launch_spec.h"
#include "control/vm/work.h"

#define ORIGIN_SIZE_MAX (256 * KIB)

enum {
    CHECK_WAIT_MS = VM_BOOT_WAIT_MS + 600000
};

/* The host's paths are for the operator's eyes. */
static void reply(struct api_call *call, enum work_state state)
{
    const json_t *work = json_object_get(call->sandbox->vm->facts, "work");
    const json_t *origin = call->caller.role == CALLER_OPERATOR ? work : NULL;
    json_t *facts = json_pack("{ss s{} s{} sb}", "work", work_state_name(state), "paths", "origin",
                              "linger", json_is_true(json_object_get(work, "linger")));

    json_object_update(json_object_get(facts, "paths"), json_object_get(work, "paths"));
    json_object_update(json_object_get(facts, "origin"), json_object_get(origin, "origin"));
    call_reply(call, 200, facts);
}

static void reply_as_known(struct api_call *call)
{
    reply(call, work_state_of(call->sandbox->vm));
}

static void reply_as_found(struct api_call *call)
{
    if (lifecycle_check_answer(call, PROBLEM_WRONG_STATE))
        reply(call, work_differs(call->sandbox->vm, call->control->order_answer.size) ? WORK_WAITING
                                                                                      : WORK_NONE);
}

/* A paused guest cannot be asked, and the answer of one that has stopped stays true. */
static bool needs_check(const struct vm *vm)
{
    const bool is_known = json_object_get(json_object_get(vm->facts, "work"), "fingerprint");

    return work_is_tracked(vm) && vm->report.state != VM_PAUSED &&
           (vm->report.state != VM_ENDED || !is_known);
}

static void check(struct api_call *call, call_step *next)
{
    struct error error;
    struct keeper_request *order = work_request_fingerprint(call->sandbox, &error);

    if (order)
        call_wait(call, &order->waiters, next, CHECK_WAIT_MS);
    else
        call_fail(call, PROBLEM_UNAVAILABLE, "%s", error.text);
}

void work_get(struct api_call *call)
{
    CLEANUP(json_release) json_t *parameters = call_read_query(call, "check");

    if (!parameters || !call_find_vm(call, NEEDS_KEEPER))
        return;
    if (strcmp(json_text(parameters, "check"), "true") == 0 && needs_check(call->sandbox->vm))
        check(call, reply_as_found);
    else
        reply_as_known(call);
}

/* Gives them as the guest will be asked for them: from the sandbox's directory. */
static int settle_paths(const struct api_call *call, json_t *given, json_t *settled,
                        struct error *error)
{
    CLEANUP(json_release)
    json_t *all =
        json_copy(json_object_get(json_object_get(call->sandbox->vm->facts, "work"), "paths"));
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
        json_object_set(settled, path, value);
    }
    json_object_update(all, settled);
    return json_object_size(all ? all : settled) > WORK_PATHS_MAX
               ? FAIL(error, -EINVAL, "work is kept under up to %d paths", WORK_PATHS_MAX)
               : 0;
}

static int check_origin(const struct api_call *call, struct error *error)
{
    const json_t *origin = body_get(call->body, "origin");
    const json_t *earlier =
        json_object_get(json_object_get(call->sandbox->vm->facts, "work"), "origin");

    if (!origin)
        return 0;
    /* The operator's commands write where it says. */
    if (call->caller.role != CALLER_OPERATOR)
        return FAIL(error, -EPERM, "only the operator may give origin");

    CLEANUP(json_release) json_t *merged = earlier ? json_copy((json_t *)earlier) : json_object();
    if (json_object_update(merged, (json_t *)origin) < 0 ||
        json_dumpb(merged, NULL, 0, JSON_COMPACT) > ORIGIN_SIZE_MAX)
        return FAIL(error, -EINVAL, "origin must be an object of up to %zu KiB",
                    ORIGIN_SIZE_MAX / KIB);
    return 0;
}

static void reply_once_told(struct api_call *call)
{
    if (lifecycle_check_answer(call, PROBLEM_SANDBOX_UNKNOWN))
        reply_as_known(call);
}

void work_patch(struct api_call *call)
{
    CLEANUP(json_release) json_t *paths = json_object();
    struct error error;

    if (!call_find_vm(call, NEEDS_KEEPER))
        return;

    struct vm *vm = call->sandbox->vm;
    const bool was_tracked = work_is_tracked(vm);
    int status = body_check_members(call->body, "paths origin linger", &error);
    if (status == 0)
        status = body_check_boolean(call->body, "linger", &error);
    if (status == 0)
        status = check_origin(call, &error);
    if (status == 0)
        status = settle_paths(call, body_get(call->body, "paths"), paths, &error);
    if (status < 0) {
        call_fail(call, status == -EPERM ? PROBLEM_FORBIDDEN : PROBLEM_BAD_REQUEST, "%s",
                  error.text);
        return;
    }
    json_object_set(call->body, "paths", paths);
    if (work_update(call->sandbox, call->body) < 0)
        call_fail(call, PROBLEM_UNAVAILABLE, "cannot store it: %s",
                  database_failure(call->control->database));
    else if (!was_tracked && work_is_tracked(vm) && vm->report.state != VM_ENDED)
        lifecycle_await(call, vm_send_terms(call->sandbox), reply_once_told, CALL_WAIT_MS);
    else
        reply_as_known(call);
}

static void refuse(struct api_call *call, const char *has, const char *cause)
{
    const char *name = call->sandbox->link.identity.name;

    call_fail(call, PROBLEM_WORK_WAITING,
              "%s %s work that has not been pulled%s%s; get it with 'postern workspace pull %s', "
              "or discard it with 'postern rm --force %s'",
              name, has, cause[0] ? ", since " : "", cause, name, name);
}

static void go_on_if_unchanged(struct api_call *call)
{
    const struct order_done_message *answer = &call->control->order_answer;
    const bool is_going_anyway = call->sandbox->state == SANDBOX_REMOVING;

    if (!is_going_anyway && answer->status < 0)
        refuse(call, "may have", answer->error.text);
    else if (!is_going_anyway && work_differs(call->sandbox->vm, answer->size))
        refuse(call, "has", "");
    else
        call->after_check(call);
}

void work_require_none(struct api_call *call, call_step *next)
{
    const struct vm *vm = call->sandbox->vm;
    const bool may_have_work = work_is_tracked(vm) && call->sandbox->state == SANDBOX_RUNNING;

    call->after_check = next;
    if (may_have_work && needs_check(vm))
        check(call, go_on_if_unchanged);
    else if (!may_have_work || work_state_of(vm) == WORK_NONE)
        next(call);
    else if (work_state_of(vm) == WORK_UNKNOWN)
        refuse(call, "may have", "it is paused");
    else
        refuse(call, "has", "");
}
