#include "control/vm.h"

#include "control/steps.h"
#include "control/store.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"

enum {
    EXECS_WAITING_MAX = 32,
    EXEC_WAIT_MS = 60000,
};

struct waiting_exec {
    struct list link;
    uint64_t number, made_ms;
    json_t *request;
};

static void drop_exec(struct waiting_exec *exec)
{
    list_remove(&exec->link);
    json_decref(exec->request);
    free(exec);
}

static void begin_record(struct record *record, const struct sandbox *sandbox, uint64_t number,
                         const char *event)
{
    record_begin(record, RECORD_EXEC, &sandbox->link.identity);
    record_add_text(record, FIELD_EVENT, event);
    record_add_number(record, FIELD_EXEC, number);
}

static void record_end(const struct sandbox *sandbox, const struct exec_message *ended)
{
    struct record record;

    begin_record(&record, sandbox, ended->exec, ended->status < 0 ? "abort" : "exit");
    if (ended->status >= 0)
        record_add_number(&record, FIELD_EXIT, (uint64_t)ended->status);
    recorder_note(&sandbox->control->worker.recorder, &record);
}

static void on_state(struct sandbox *sandbox, const struct vm_message *vm)
{
    sandbox->accel = vm->accel;
    sandbox->booted |= vm->state == VM_READY;
    if (vm->state == VM_ENDED)
        sandbox_fail(sandbox, vm->reason < REASON_COUNT ? vm->reason : REASON_VM_STOPPED, -EIO,
                     vm->detail);
    else
        sandbox_note_progress(sandbox);
}

static void on_keeper_message(void *owner, struct message *message)
{
    struct sandbox *sandbox = owner;

    if (message->type == MESSAGE_VM_STATE)
        on_state(sandbox, &message->body.vm);
    else if (message->type == MESSAGE_EXEC_ENDED)
        record_end(sandbox, &message->body.exec);
    else
        sandbox_fail(sandbox, sandbox->booted ? REASON_VM_STOPPED : REASON_VM_FAILED, -EIO,
                     "its keeper is gone");
    steps_run(sandbox->control);
}

void vm_connect(struct sandbox *sandbox, int keeper)
{
    channel_close(&sandbox->keeper);
    channel_open(&sandbox->keeper, sandbox->control->worker.loop, keeper, ROLE_KEEPER,
                 on_keeper_message, sandbox);
}

void vm_release(struct sandbox *sandbox)
{
    channel_close(&sandbox->keeper);
    LIST_EACH(link, &sandbox->execs)
        drop_exec(CONTAINER_OF(link, struct waiting_exec, link));
}

int64_t vm_prepare_exec(struct sandbox *sandbox, json_t *request, struct error *error)
{
    size_t waiting = 0;

    LIST_EACH(link, &sandbox->execs) {
        struct waiting_exec *exec = CONTAINER_OF(link, struct waiting_exec, link);
        if (clock_now_ms() - exec->made_ms > EXEC_WAIT_MS)
            drop_exec(exec);
        else
            waiting++;
    }
    if (waiting >= EXECS_WAITING_MAX)
        return FAIL(error, -EBUSY, "%zu commands already wait for their streams", waiting);
    sandbox->execs_made++;
    if (store_update_sandbox(sandbox->control, sandbox) < 0)
        return FAIL(error, -EIO, "cannot store it: %s",
                    database_failure(sandbox->control->database));

    struct waiting_exec *exec = malloc(sizeof(*exec));
    if (!exec)
        return FAIL_MEMORY(error);
    *exec = (struct waiting_exec){{0}, sandbox->execs_made, clock_now_ms(), json_incref(request)};
    list_append(&sandbox->execs, &exec->link);
    return (int64_t)sandbox->execs_made;
}

static struct waiting_exec *find_exec(struct sandbox *sandbox, uint64_t number)
{
    LIST_EACH(link, &sandbox->execs)
        if (CONTAINER_OF(link, struct waiting_exec, link)->number == number)
            return CONTAINER_OF(link, struct waiting_exec, link);
    return NULL;
}

bool vm_has_exec(struct sandbox *sandbox, uint64_t number)
{
    return find_exec(sandbox, number) != NULL;
}

/* Only the program is recorded, since arguments and variables often hold credentials. */
void vm_start_exec(struct sandbox *sandbox, uint64_t number, int client)
{
    struct waiting_exec *exec = find_exec(sandbox, number);
    if (!exec)
        return;

    const struct exec_message message = {.exec = (uint32_t)number};
    CLEANUP(free_pointer) char *text = json_dumps(exec->request, JSON_COMPACT);
    CLEANUP(fd_close) int sealed = text ? file_seal("exec", slice_of(text)) : -ENOMEM;
    struct record record;

    begin_record(&record, sandbox, number, "start");
    record_add_slice(&record, FIELD_PROGRAM,
                     json_slice(json_array_get(json_object_get(exec->request, "command"), 0)));
    if (sealed >= 0 && recorder_write(&sandbox->control->worker.recorder, &record) == 0)
        channel_send_with(&sandbox->keeper, MESSAGE_EXEC_START, &message,
                          (const int[]){sealed, client}, 2);
    drop_exec(exec);
}
