#include "control/vm/work.h"

#include <inttypes.h>

#include "control/db/db.h"
#include "control/vm/execs.h"
#include "control/vm/rescue.h"
#include "lib/base/log.h"

enum {
    BACKGROUND_CHECKS_MAX = 2,
    /* So that a client that comes to look, once its command has ended, still finds the sandbox. */
    GRACE_MS = 3000,
};

static json_t *work_of(const struct vm *vm)
{
    return json_object_get(vm->facts, "work");
}

static uint64_t read_fingerprint(const json_t *text)
{
    uint64_t fingerprint = 0;

    ignore_result(slice_to_number(json_slice(text), 16, UINT64_MAX, &fingerprint));
    return fingerprint;
}

bool work_is_tracked(const struct vm *vm)
{
    return vm && json_object_size(json_object_get(work_of(vm), "paths")) > 0;
}

/* The fingerprint of several paths is the sum of theirs, modulo 2^64. */
bool work_differs(const struct vm *vm, uint64_t fingerprint)
{
    const char *path;
    json_t *pulled;

    json_object_foreach(json_object_get(work_of(vm), "paths"), path, pulled)
        fingerprint -= read_fingerprint(pulled);
    return fingerprint != 0;
}

enum work_state work_state_of(const struct vm *vm)
{
    if (!work_is_tracked(vm))
        return WORK_NONE;

    const json_t *known = json_object_get(work_of(vm), "fingerprint");
    if (known)
        return work_differs(vm, read_fingerprint(known)) ? WORK_WAITING : WORK_NONE;
    return vm->has_unreadable_disk ? WORK_WAITING : WORK_UNKNOWN;
}

const char *work_state_name(enum work_state state)
{
    static const char *const names[] = {"none", "unknown", "waiting"};
    return names[state];
}

void work_note_activity(struct vm *vm)
{
    vm->activity++;
    json_object_del(work_of(vm), "fingerprint");
}

int work_update(struct sandbox *sandbox, const json_t *members)
{
    struct vm *vm = sandbox->vm;

    if (!work_of(vm))
        json_object_set_new(vm->facts, "work", json_pack("{s{} s{}}", "paths", "origin"));

    json_t *work = work_of(vm), *paths = json_object_get(work, "paths");
    const size_t count = json_object_size(paths);
    json_object_update(paths, json_object_get(members, "paths"));
    json_object_update(json_object_get(work, "origin"), json_object_get(members, "origin"));
    if (body_get(members, "linger"))
        json_object_set(work, "linger", body_get(members, "linger"));
    /* What is on a stopped sandbox's disk stays as it is. */
    if (vm->report.state != VM_ENDED || json_object_size(paths) != count)
        work_note_activity(vm);
    return store_update_sandbox(sandbox->control, sandbox);
}

/* The answer is kept only if nothing can have made it untrue meanwhile. */
static void note_fingerprint(struct sandbox *sandbox, struct keeper_request *order,
                             struct order_done_message *answer)
{
    struct vm *vm = sandbox->vm;

    vm->checks_under_way--;
    if (sandbox->state != SANDBOX_RUNNING || json_count(order->context, "activity") != vm->activity)
        return;
    vm->has_unreadable_disk = answer->status < 0 && vm->report.state == VM_ENDED;
    if (vm->has_unreadable_disk)
        log_line("%s is kept: %s", sandbox->link.identity.name, answer->error.text);
    if (answer->status < 0 || json_is_true(json_object_get(order->context, "has_commands")))
        return;
    json_object_set_new(work_of(vm), "fingerprint", json_sprintf("%016" PRIx64, answer->size));
    ignore_result(store_update_sandbox(sandbox->control, sandbox));
}

struct keeper_request *work_request_fingerprint(struct sandbox *sandbox, struct error *error)
{
    struct vm *vm = sandbox->vm;
    json_t *command = json_pack("[s]", "fingerprint"), *pulled;
    const char *path;

    json_object_foreach(json_object_get(work_of(vm), "paths"), path, pulled)
        json_array_append_new(command, json_string(path));

    struct keeper_request *order =
        rescue_order(sandbox,
                     json_pack("{ss s{so ss}}", "order", "fingerprint", "request", "command",
                               command, "user", json_text(vm_request(vm), "user")),
                     NULL, 0, error);
    if (order) {
        order->done = note_fingerprint;
        order->context = json_pack("{sI sb}", "activity", (json_int_t)vm->activity, "has_commands",
                                   execs_are_running(sandbox));
        vm->checks_under_way++;
    }
    return order;
}

bool work_is_evictable(const struct sandbox *sandbox)
{
    const struct vm *vm = sandbox->vm;

    return work_is_tracked(vm) && vm->plan.terms.ephemeral && vm->report.state == VM_ENDED &&
           work_state_of(vm) != WORK_WAITING;
}

void work_tidy(struct sandbox *sandbox, uint64_t now_us)
{
    struct vm *vm = sandbox->vm;
    const enum work_state state = work_state_of(vm);
    const bool lingers = json_is_true(json_object_get(work_of(vm), "linger"));
    const uint64_t kept_ms = vm->plan.terms.ephemeral && work_is_tracked(vm) && !lingers
                                 ? 0
                                 : control_config(sandbox->control)->vm.keep_stopped_ms;

    if (vm->report.ended_us == 0 || sandbox->state != SANDBOX_RUNNING)
        return;
    if (state == WORK_NONE && now_us > vm->report.ended_us + kept_ms * 1000 &&
        rescue_idle_ms(vm) > GRACE_MS) {
        sandbox_remove(sandbox);
    } else if (state == WORK_UNKNOWN && vm->checks_under_way == 0 &&
               control_is_serving(sandbox->control) &&
               (channel_is_open(&vm->rescue) ||
                rescues_count_busy(sandbox->control) < BACKGROUND_CHECKS_MAX)) {
        vm->has_unreadable_disk = !work_request_fingerprint(sandbox, &(struct error){0});
    }
}
