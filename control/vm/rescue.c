#include "control/vm/rescue.h"

#include <sys/socket.h>

#include "control/sandbox/reconciler.h"
#include "control/vm/launch_resolve.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/text.h"

#define RESCUE_MEMORY_MAX (512 * MIB)

enum {
    RESCUE_IDLE_MS = 30000,
    RESCUE_CPU_MILLIS = 1000,
    RESCUE_PIDS = 2 * EXECS_AT_ONCE,
};

static void end(struct sandbox *sandbox, const char *cause)
{
    struct error why;

    error_format(&why, "the stopped sandbox's disk cannot be read: %s", cause);
    channel_close(&sandbox->vm->rescue);
    vm_fail_orders(sandbox, &sandbox->vm->rescue, -EIO, why.text);
}

static void on_message(void *owner, struct message *message)
{
    struct sandbox *sandbox = owner;
    const struct vm_message *report = &message->body.vm;

    if (message->type == MESSAGE_ORDER_DONE) {
        sandbox->vm->rescue_used_ms = clock_now_ms();
        vm_take_answer(sandbox, &sandbox->vm->rescue, &message->body.order_done);
    } else if (message->type == MESSAGE_VM_STATE && report->state == VM_ENDED) {
        end(sandbox, report->detail[0] ? report->detail : reason_describe(report->reason)->meaning);
    } else if (message->type == MESSAGE_CLOSED) {
        end(sandbox, "its keeper is gone");
    }
    steps_run(sandbox->control);
}

static size_t count_open(const struct control *control)
{
    size_t count = 0;

    SANDBOXES_EACH(link, control)
        count += sandbox_of(link)->vm && channel_is_open(&sandbox_of(link)->vm->rescue);
    return count;
}

uint64_t rescue_idle_ms(const struct vm *vm)
{
    if (!channel_is_open(&vm->rescue))
        return UINT64_MAX;
    LIST_EACH(link, &vm->orders)
        if (CONTAINER_OF(link, struct keeper_request, link)->channel == &vm->rescue)
            return 0;
    return clock_now_ms() - vm->rescue_used_ms;
}

size_t rescues_count_busy(const struct control *control)
{
    size_t count = 0;

    SANDBOXES_EACH(link, control)
        count += sandbox_of(link)->vm && rescue_idle_ms(sandbox_of(link)->vm) == 0;
    return count;
}

/* At the limit, one that is waiting for more orders gives way. */
static bool make_room(struct control *control)
{
    if (count_open(control) < RESCUES_MAX)
        return true;
    SANDBOXES_EACH(link, control) {
        struct vm *vm = sandbox_of(link)->vm;
        if (vm && channel_is_open(&vm->rescue) && rescue_idle_ms(vm) > 0) {
            channel_close(&vm->rescue);
            return true;
        }
    }
    return false;
}

static int start(struct sandbox *sandbox, struct error *error)
{
    struct control *control = sandbox->control;
    struct plan plan;
    int ends[2];

    if (!make_room(control))
        return FAIL(error, -EBUSY, "%d stopped sandboxes are being read already; try again",
                    RESCUES_MAX);
    if (launch_recall_plan(control, sandbox->vm, &plan, error) < 0)
        return -EIO;
    plan.is_rescue = true;
    plan.cpu_millis = RESCUE_CPU_MILLIS;
    plan.memory = MIN(plan.memory, RESCUE_MEMORY_MAX);
    plan.terms = (struct terms){.pids = RESCUE_PIDS};
    TEXT_COPY(plan.terms.name, slice_of(sandbox->link.identity.name));

    CLEANUP(fd_close) int sealed = file_seal("plan", SLICE_OF_OBJECT(plan));
    if (sealed < 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
        return FAIL_ERRNO(error, "cannot start to read the stopped sandbox");
    channel_send_with(control_supervisor(control), MESSAGE_RESCUE_START, &sandbox->link,
                      (const int[]){sealed, ends[1]}, 2);
    fd_close(&ends[1]);
    channel_open(&sandbox->vm->rescue, control->worker.loop, ends[0], ROLE_KEEPER, on_message,
                 sandbox);
    sandbox->vm->rescue_used_ms = clock_now_ms();
    return 0;
}

struct keeper_request *rescue_order(struct sandbox *sandbox, json_t *body, const int *descriptors,
                                    size_t count, struct error *error)
{
    struct vm *vm = sandbox->vm;

    error_format(error, "the sandbox's keeper cannot be reached");
    if (vm->report.state != VM_ENDED)
        return vm_order(sandbox, body, descriptors, count);
    if (channel_is_open(&vm->rescue) || start(sandbox, error) == 0)
        return vm_order_on(sandbox, &vm->rescue, body, descriptors, count);
    json_decref(body);
    return NULL;
}

void rescue_tidy(struct sandbox *sandbox)
{
    if (channel_is_open(&sandbox->vm->rescue) && rescue_idle_ms(sandbox->vm) > RESCUE_IDLE_MS)
        channel_close(&sandbox->vm->rescue);
}
