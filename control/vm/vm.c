#include "control/vm/vm.h"

#include <fcntl.h>

#include "control/base/waiter.h"
#include "control/db/db.h"
#include "control/resources/pool.h"
#include "control/sandbox/reconciler.h"
#include "control/sandbox/report.h"
#include "control/vm/alerts.h"
#include "control/vm/execs.h"
#include "control/vm/launch_spec.h"
#include "control/vm/rescue.h"
#include "control/vm/work.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/text.h"

struct vm *vm_new(const struct sandbox_spec *spec)
{
    struct vm *vm = malloc(sizeof(*vm));

    if (!vm)
        return NULL;
    *vm = (struct vm){spec->plan, json_incref(spec->launch),
                      .report = {.state = (uint32_t)json_count(spec->launch, "state")}};
    vm->has_booted = vm->report.state != VM_BOOTING;

    const json_t *end = json_object_get(spec->launch, "end");
    if (end) {
        vm->report.reason = reason_find(slice_of(json_text(end, "reason")));
        vm->report.ended_us = json_count(end, "time_us");
        TEXT_COPY(vm->report.detail, slice_of(json_text(end, "detail")));
    }
    return vm;
}

static void conclude(struct sandbox *sandbox, struct keeper_request *order,
                     struct order_done_message answer)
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

void vm_fail_orders(struct sandbox *sandbox, const struct channel *channel, int status,
                    const char *cause)
{
    struct order_done_message answer = {.status = status};
    struct list due = {0};

    error_format(&answer.error, "%s", cause);
    LIST_EACH(link, &sandbox->vm->orders) {
        if (CONTAINER_OF(link, struct keeper_request, link)->channel == channel) {
            list_remove(link);
            list_append(&due, link);
        }
    }
    for (struct list *link; (link = list_pop(&due));)
        conclude(sandbox, CONTAINER_OF(link, struct keeper_request, link), answer);
}

void vm_abandon(struct sandbox *sandbox)
{
    struct vm *vm = sandbox->vm;

    if (!vm)
        return;
    channel_close(&vm->keeper);
    channel_close(&vm->rescue);
    vm_fail_orders(sandbox, &vm->keeper, -EBUSY, "the sandbox was removed");
    vm_fail_orders(sandbox, &vm->rescue, -EBUSY, "the sandbox was removed");
    execs_release(sandbox);
}

void vm_release(struct sandbox *sandbox)
{
    if (sandbox->vm)
        json_decref(sandbox->vm->facts);
    free(sandbox->vm);
    sandbox->vm = NULL;
}

struct keeper_request *vm_order_on(struct sandbox *sandbox, struct channel *channel, json_t *body,
                                   const int *descriptors, size_t count)
{
    CLEANUP(free_pointer) char *text = json_dumps(body, JSON_COMPACT);
    CLEANUP(fd_close) int sealed = text ? file_seal("order", slice_of(text)) : -1;
    struct keeper_request *order =
        sealed >= 0 && channel_is_open(channel) ? calloc(1, sizeof(*order)) : NULL;
    int all[4] = {sealed};

    json_decref(body);
    INVARIANT(count < ARRAY_SIZE(all));
    if (!order)
        return NULL;
    for (size_t i = 0; i < count; i++)
        all[i + 1] = descriptors[i];
    order->serial = ++sandbox->control->serial;
    list_append(&sandbox->vm->orders, &order->link);
    order->channel = channel;
    channel_send_with(channel, MESSAGE_ORDER, &order->serial, all, count + 1);
    return order;
}

struct keeper_request *vm_order(struct sandbox *sandbox, json_t *body, const int *descriptors,
                                size_t count)
{
    return vm_order_on(sandbox, &sandbox->vm->keeper, body, descriptors, count);
}

struct keeper_request *vm_send_terms(struct sandbox *sandbox)
{
    const struct terms *terms = &sandbox->vm->plan.terms;

    return vm_order(
        sandbox,
        json_pack("{ss ss sI sI sI sb sb}", "order", "terms", "name", sandbox->link.identity.name,
                  "expires_us", (json_int_t)json_count(sandbox->vm->facts, "expires_us"), "idle_ms",
                  (json_int_t)terms->idle_ms, "pids", (json_int_t)terms->pids, "ephemeral",
                  (int)terms->ephemeral, "keeps_work", work_is_tracked(sandbox->vm)),
        NULL, 0);
}

static void set_expiry(struct vm *vm, uint64_t lifetime_ms)
{
    vm->plan.terms.expires_us = lifetime_ms > 0 ? clock_wall_us() + lifetime_ms * 1000 : 0;
    json_object_set_new(vm->facts, "expires_us",
                        json_integer((json_int_t)vm->plan.terms.expires_us));
}

struct keeper_request *vm_set_lifetime(struct sandbox *sandbox, uint64_t lifetime_ms)
{
    set_expiry(sandbox->vm, lifetime_ms);
    return store_update_sandbox(sandbox->control, sandbox) == 0 ? vm_send_terms(sandbox) : NULL;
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

/* Kept in the database, since the keeper that knows it may be lost. */
static void note_end(struct vm *vm)
{
    char detail[sizeof(vm->report.detail)];

    text_copy_printable(detail, sizeof(detail), slice_of(vm->report.detail));
    json_object_set_new(vm->facts, "end",
                        json_pack("{ss ss sI}", "reason",
                                  vm->report.reason ? reason_describe(vm->report.reason)->code : "",
                                  "detail", detail, "time_us", (json_int_t)vm->report.ended_us));
    work_note_activity(vm);
}

/* One that has stopped stays if anybody can want its work, its outcome or its commands' output. */
static void on_state(struct sandbox *sandbox, const struct vm_message *report)
{
    struct vm *vm = sandbox->vm;
    const enum vm_state before = vm->report.state;

    vm->report = *report;
    vm->report.reason = report->reason < REASON_COUNT ? report->reason : REASON_VM_STOPPED;
    vm->has_booted |= report->state != VM_BOOTING && report->state != VM_ENDED;
    execs_reconcile(sandbox);
    if (report->state == VM_ENDED &&
        ((vm->plan.terms.ephemeral && !work_is_tracked(vm)) || sandbox->state != SANDBOX_RUNNING)) {
        sandbox_fail(sandbox, vm->report.reason, -EIO, report->detail);
        return;
    }
    if (report->state != before) {
        json_object_set_new(vm->facts, "state", json_integer(report->state));
        if (report->state == VM_ENDED)
            note_end(vm);
        record_change(sandbox, before);
        if (sandbox->state == SANDBOX_RUNNING)
            ignore_result(store_update_sandbox(sandbox->control, sandbox));
    }
    if (sandbox->is_spare && before == VM_BOOTING && report->state == VM_READY)
        pool_warm(sandbox);
    sandbox_note_progress(sandbox);
}

void vm_take_answer(struct sandbox *sandbox, const struct channel *channel,
                    const struct order_done_message *answer)
{
    LIST_EACH(link, &sandbox->vm->orders) {
        struct keeper_request *order = CONTAINER_OF(link, struct keeper_request, link);
        if (order->serial == answer->serial && order->channel == channel) {
            conclude(sandbox, order, *answer);
            return;
        }
    }
}

void vm_note_keeper_gone(struct sandbox *sandbox)
{
    struct vm *vm = sandbox->vm;
    const json_t *cause = json_object_get(vm->facts, "disk_only");
    struct vm_message report = vm->report;

    channel_close(&vm->keeper);
    if (report.state != VM_ENDED) {
        report.state = VM_ENDED;
        report.reason = reason_find(slice_of(json_text(cause, "reason")));
        report.ended_us = clock_wall_us();
        TEXT_COPY(report.detail, slice_of(json_text(cause, "detail")));
    }
    vm->execs_inherited = 0;
    on_state(sandbox, &report);
    vm_fail_orders(sandbox, &vm->keeper, -EBUSY, "the sandbox has stopped");
    execs_release(sandbox);
}

void vm_keep_only_disk(struct sandbox *sandbox, enum reason reason, const char *detail)
{
    struct vm *vm = sandbox->vm;

    if (sandbox->link.is_disk_only)
        return;
    sandbox->link.is_disk_only = true;
    json_object_set_new(
        vm->facts, "disk_only",
        json_pack("{ss ss?}", "reason", reason_describe(reason)->code, "detail", detail));
    ignore_result(store_update_sandbox(sandbox->control, sandbox));
    vm_order(sandbox, json_pack("{ss}", "order", "stop"), NULL, 0);
    steps_tell(sandbox);
}

static void on_keeper_closed(struct sandbox *sandbox)
{
    sandbox_fail(sandbox, sandbox->vm->has_booted ? REASON_VM_STOPPED : REASON_VM_FAILED, -EIO,
                 "its keeper is gone");
    if (sandbox->state == SANDBOX_RUNNING)
        vm_note_keeper_gone(sandbox);
}

static void on_keeper_message(void *owner, struct message *message)
{
    struct sandbox *sandbox = owner;

    if (message->type == MESSAGE_VM_STATE)
        on_state(sandbox, &message->body.vm);
    else if (message->type == MESSAGE_VM_LOAD)
        alerts_note_load(sandbox, &message->body.load);
    else if (message->type == MESSAGE_ORDER_DONE)
        vm_take_answer(sandbox, &sandbox->vm->keeper, &message->body.order_done);
    else if (message->type == MESSAGE_EXEC_ENDED && message->body.exec.exec == POOL_WARMING_EXEC)
        sandbox->is_warm = true;
    else if (message->type == MESSAGE_EXEC_ENDED)
        execs_note_end(sandbox, &message->body.exec);
    else
        on_keeper_closed(sandbox);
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
        vm_send_terms(sandbox);
    if (sandbox->link.is_disk_only)
        vm_order(sandbox, json_pack("{ss}", "order", "stop"), NULL, 0);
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
                  body_get(request, "image"), "digest", json_object_get(vm->facts, "digest"),
                  "snapshot", body_get(request, "snapshot"), "cpus", plan_describe_cpus(plan),
                  "memory", (json_int_t)plan->memory, "disk", (json_int_t)plan->disk, "pids",
                  (json_int_t)plan->terms.pids, "ephemeral", (int)plan->terms.ephemeral, "no_sudo",
                  json_is_true(json_object_get(request, "no_sudo")), "accel",
                  !is_vm || !vm->has_booted       ? NULL
                  : vm->report.accel == ACCEL_KVM ? "kvm"
                                                  : "emulated",
                  "start", start, "expires", json_time(json_count(vm->facts, "expires_us"))));
    json_object_update_new(facts, json_pack("{sO* sO* sO* sO*}", "user", body_get(request, "user"),
                                            "workdir", body_get(request, "workdir"), "volumes",
                                            body_get(request, "volumes"), "mounts",
                                            body_get(request, "mounts")));
    if (work_is_tracked(vm))
        json_object_set_new(facts, "work", json_string(work_state_name(work_state_of(vm))));
    if (vm->report.state == VM_ENDED && vm->report.reason != REASON_NONE)
        json_object_update_new(facts, describe_end(&vm->report));
}

void vms_tidy(struct control *control)
{
    const uint64_t now_us = clock_wall_us();

    SANDBOXES_EACH(link, control) {
        struct sandbox *sandbox = sandbox_of(link);
        if (!sandbox->vm)
            continue;
        alerts_check_age(sandbox, now_us);
        rescue_tidy(sandbox);
        work_tidy(sandbox, now_us);
    }
}
