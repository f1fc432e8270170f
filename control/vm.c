#include "control/vm.h"

#include <fcntl.h>

#include "control/alerts.h"
#include "control/execs.h"
#include "control/plan.h"
#include "control/pool.h"
#include "control/sandbox_report.h"
#include "control/steps.h"
#include "control/store.h"
#include "control/waiter.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/text.h"

struct vm *vm_new(const struct spec *spec)
{
    struct vm *vm = malloc(sizeof(*vm));

    if (!vm)
        return NULL;
    *vm = (struct vm){spec->plan, json_incref(spec->launch),
                      .report = {.state = (uint32_t)json_count(spec->launch, "state")}};
    vm->has_booted = vm->report.state != VM_BOOTING;
    return vm;
}

static void conclude(struct sandbox *sandbox, struct order *order, struct order_done_message answer)
{
    list_remove(&order->link);
    if (order->done)
        order->done(sandbox, order, &answer);
    sandbox->control->order_answer = answer;
    sandbox->control->order_context = order->context;
    waiters_resume(&order->waiters);
    json_decref(order->context);
    free(order);
}

void vm_abandon(struct sandbox *sandbox)
{
    struct vm *vm = sandbox->vm;

    if (!vm)
        return;
    channel_close(&vm->keeper);
    for (struct list *link; (link = list_pop(&vm->orders));)
        conclude(
            sandbox, CONTAINER_OF(link, struct order, link),
            (struct order_done_message){.status = -EBUSY, .error = {"the sandbox was removed"}});
    execs_release(sandbox);
}

void vm_release(struct sandbox *sandbox)
{
    if (sandbox->vm)
        json_decref(sandbox->vm->facts);
    free(sandbox->vm);
    sandbox->vm = NULL;
}

struct order *vm_order(struct sandbox *sandbox, json_t *body, const int *descriptors, size_t count)
{
    CLEANUP(free_pointer) char *text = json_dumps(body, JSON_COMPACT);
    CLEANUP(fd_close) int sealed = text ? file_seal("order", slice_of(text)) : -1;
    struct order *order =
        sealed >= 0 && channel_is_open(&sandbox->vm->keeper) ? calloc(1, sizeof(*order)) : NULL;
    int all[4] = {sealed};

    json_decref(body);
    INVARIANT(count < ARRAY_SIZE(all));
    if (!order)
        return NULL;
    for (size_t i = 0; i < count; i++)
        all[i + 1] = descriptors[i];
    order->serial = ++sandbox->control->serial;
    list_append(&sandbox->vm->orders, &order->link);
    channel_send_with(&sandbox->vm->keeper, MESSAGE_ORDER, &order->serial, all, count + 1);
    return order;
}

static struct order *send_terms(struct sandbox *sandbox)
{
    const struct terms *terms = &sandbox->vm->plan.terms;

    return vm_order(sandbox,
                    json_pack("{ss ss sI sI sI sb}", "order", "terms", "name",
                              sandbox->link.identity.name, "expires_us",
                              (json_int_t)json_count(sandbox->vm->facts, "expires_us"), "idle_ms",
                              (json_int_t)terms->idle_ms, "pids", (json_int_t)terms->pids,
                              "ephemeral", (int)terms->ephemeral),
                    NULL, 0);
}

static void set_expiry(struct vm *vm, uint64_t lifetime_ms)
{
    vm->plan.terms.expires_us = lifetime_ms > 0 ? clock_wall_us() + lifetime_ms * 1000 : 0;
    json_object_set_new(vm->facts, "expires_us",
                        json_integer((json_int_t)vm->plan.terms.expires_us));
}

struct order *vm_set_lifetime(struct sandbox *sandbox, uint64_t lifetime_ms)
{
    set_expiry(sandbox->vm, lifetime_ms);
    return store_update_sandbox(sandbox->control, sandbox) == 0 ? send_terms(sandbox) : NULL;
}

/* Its lifetime starts again once it is ready. This one holds if control never learns of that. */
void vm_open_plan(struct sandbox *sandbox, int descriptors[2])
{
    struct vm *vm = sandbox->vm;
    const uint64_t lifetime_ms = json_count(vm->facts, "lifetime_ms");
    char path[128];

    set_expiry(vm, lifetime_ms > 0 ? lifetime_ms + VM_BOOT_WAIT_MS : 0);
    TEXT_COPY(vm->plan.terms.name, slice_of(sandbox->link.identity.name));
    TEXT_FORMAT(path, STORE_SNAPSHOTS "/%s/" SNAPSHOT_LEDGER, vm->plan.snapshot);
    descriptors[0] = file_seal("plan", SLICE_OF_OBJECT(vm->plan));
    descriptors[1] = vm->plan.snapshot[0] ? open(path, O_RDONLY | O_CLOEXEC) : -1;
}

static void record_change(struct sandbox *sandbox, enum vm_state before)
{
    const struct vm_message *report = &sandbox->vm->report;
    const bool was_paused = before == VM_PAUSED || before == VM_DOZING;
    struct record record;

    if (before == VM_BOOTING ||
        (was_paused && report->state != VM_READY && report->state != VM_ENDED))
        return;
    sandbox_begin_record(sandbox,
                         report->state == VM_ENDED   ? "stop"
                         : report->state == VM_READY ? "resume"
                                                     : "pause",
                         &record);
    if (report->reason != REASON_NONE)
        record_add_reason(&record, report->reason);
    record_add_text(&record, FIELD_DETAIL,
                    report->state == VM_DOZING ? "it was idle" : report->detail);
    recorder_note(&sandbox->control->worker.recorder, &record);
}

/* One that has stopped stays if anybody can want its outcome or its commands' output. */
static void on_state(struct sandbox *sandbox, const struct vm_message *report)
{
    struct vm *vm = sandbox->vm;
    const enum vm_state before = vm->report.state;

    vm->report = *report;
    vm->report.reason = report->reason < REASON_COUNT ? report->reason : REASON_VM_STOPPED;
    vm->has_booted |= report->state != VM_BOOTING && report->state != VM_ENDED;
    execs_reconcile(sandbox);
    if (report->state == VM_ENDED &&
        (vm->plan.terms.ephemeral || sandbox->state != SANDBOX_RUNNING)) {
        sandbox_fail(sandbox, vm->report.reason, -EIO, report->detail);
        return;
    }
    if (report->state != before) {
        json_object_set_new(vm->facts, "state", json_integer(report->state));
        record_change(sandbox, before);
        if (sandbox->state == SANDBOX_RUNNING)
            ignore_result(store_update_sandbox(sandbox->control, sandbox));
    }
    if (sandbox->is_spare && before == VM_BOOTING && report->state == VM_READY)
        pool_warm(sandbox);
    sandbox_note_progress(sandbox);
}

static void on_answer(struct sandbox *sandbox, const struct order_done_message *answer)
{
    LIST_EACH(link, &sandbox->vm->orders) {
        if (CONTAINER_OF(link, struct order, link)->serial == answer->serial) {
            conclude(sandbox, CONTAINER_OF(link, struct order, link), *answer);
            return;
        }
    }
}

static void on_keeper_message(void *owner, struct message *message)
{
    struct sandbox *sandbox = owner;

    if (message->type == MESSAGE_VM_STATE)
        on_state(sandbox, &message->body.vm);
    else if (message->type == MESSAGE_VM_LOAD)
        alerts_note_load(sandbox, &message->body.load);
    else if (message->type == MESSAGE_ORDER_DONE)
        on_answer(sandbox, &message->body.order_done);
    else if (message->type == MESSAGE_EXEC_ENDED && message->body.exec.exec == POOL_WARMING_EXEC)
        sandbox->is_warm = true;
    else if (message->type == MESSAGE_EXEC_ENDED)
        execs_note_end(sandbox, &message->body.exec);
    else
        sandbox_fail(sandbox, sandbox->vm->has_booted ? REASON_VM_STOPPED : REASON_VM_FAILED, -EIO,
                     "its keeper is gone");
    steps_run(sandbox->control);
}

/* An earlier control may have stored terms that it did not get to send. */
void vm_connect(struct sandbox *sandbox, int keeper)
{
    struct vm *vm = sandbox->vm;

    channel_close(&vm->keeper);
    channel_open(&vm->keeper, sandbox->control->worker.loop, keeper, ROLE_KEEPER, on_keeper_message,
                 sandbox);
    vm->execs_inherited = vm->execs_made;
    if (sandbox->has_run)
        send_terms(sandbox);
}

const char *vm_state_name(const struct vm *vm)
{
    const enum vm_state state = vm->report.state;
    return state == VM_ENDED    ? "stopped"
           : state == VM_PAUSED ? "paused"
           : state == VM_DOZING ? "idle"
                                : "running";
}

static json_t *describe_end(const struct vm_message *report)
{
    const struct reason_facts *facts = reason_describe(report->reason);
    char detail[sizeof(report->detail)];

    text_copy_printable(detail, sizeof(detail), slice_of(report->detail));
    return json_pack("{ss ss++ so}", "outcome", facts->code, "detail", facts->meaning,
                     detail[0] ? ": " : "", detail, "stopped", json_time(report->ended_us));
}

void vm_describe(const struct sandbox *sandbox, json_t *facts)
{
    const struct vm *vm = sandbox->vm;
    const struct plan *plan = &vm->plan;
    const json_t *request = vm_request(vm);
    const bool is_vm = plan->isolation == ISOLATION_MICROVM;
    const char *start = json_is_true(json_object_get(vm->facts, "pooled")) ? "pool"
                        : vm->report.start == START_SNAPSHOT               ? "snapshot"
                                                                           : "cold";

    json_object_update_new(
        facts,
        json_pack("{ss sO? sO? sO? sO? so sI sI sI sb sb ss? ss so}", "isolation",
                  plan_isolation_name(plan), "vmm", json_object_get(vm->facts, "vmm"), "image",
                  spec_member(request, "image"), "digest", json_object_get(vm->facts, "digest"),
                  "snapshot", spec_member(request, "snapshot"), "cpus", plan_describe_cpus(plan),
                  "memory", (json_int_t)plan->memory, "disk", (json_int_t)plan->disk, "pids",
                  (json_int_t)plan->terms.pids, "ephemeral", (int)plan->terms.ephemeral, "no_sudo",
                  json_is_true(json_object_get(request, "no_sudo")), "accel",
                  !is_vm || !vm->has_booted       ? NULL
                  : vm->report.accel == ACCEL_KVM ? "kvm"
                                                  : "emulated",
                  "start", start, "expires", json_time(json_count(vm->facts, "expires_us"))));
    json_object_update_new(facts,
                           json_pack("{sO* sO* sO* sO*}", "user", spec_member(request, "user"),
                                     "workdir", spec_member(request, "workdir"), "volumes",
                                     spec_member(request, "volumes"), "mounts",
                                     spec_member(request, "mounts")));
    if (vm->report.state == VM_ENDED && vm->report.reason != REASON_NONE)
        json_object_update_new(facts, describe_end(&vm->report));
}

void vms_tidy(struct control *control)
{
    const uint64_t now_us = clock_wall_us(),
                   kept_us = control_config(control)->vm.keep_stopped_ms * 1000;

    SANDBOXES_EACH(link, control) {
        const struct vm *vm = sandbox_of(link)->vm;
        if (vm)
            alerts_check_age(sandbox_of(link), now_us);
        if (vm && vm->report.ended_us > 0 && now_us > vm->report.ended_us + kept_us)
            sandbox_remove(sandbox_of(link));
    }
}
