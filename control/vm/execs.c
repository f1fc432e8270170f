#include "control/vm/execs.h"

#include "control/base/waiter.h"
#include "control/db/db.h"
#include "control/vm/launch_spec.h"
#include "control/vm/work.h"
#include "lib/audit/redact.h"
#include "lib/base/clock.h"
#include "lib/ipc/exec.h"

enum {
    EXEC_WAIT_MS = 60000
};

struct waiting_exec {
    struct list link;
    uint64_t number, made_ms;
    json_t *request, *facts;
};

static void drop(struct waiting_exec *exec)
{
    list_remove(&exec->link);
    json_decref(exec->request);
    json_decref(exec->facts);
    free(exec);
}

static struct waiting_exec *find_waiting(struct sandbox *sandbox, uint64_t number)
{
    LIST_EACH(link, &sandbox->vm->waiting_execs)
        if (CONTAINER_OF(link, struct waiting_exec, link)->number == number)
            return CONTAINER_OF(link, struct waiting_exec, link);
    return NULL;
}

bool execs_is_waiting(struct sandbox *sandbox, uint64_t number)
{
    return find_waiting(sandbox, number) != NULL;
}

/* One by its number, or with 0 all; and only those that run, if asked. */
static json_t *load(const struct sandbox *sandbox, uint64_t number, bool only_running)
{
    CLEANUP(database_release)
    sqlite3_stmt *rows = database_query(
        sandbox->control->database,
        "SELECT facts FROM execs WHERE generation = ? AND number BETWEEN ? AND ? AND running >= ? "
        "ORDER BY number",
        SQL_VALUES(SQL_INTEGER(sandbox->link.handle.generation), SQL_INTEGER(number),
                   SQL_INTEGER(number ? number : UINT32_MAX), SQL_INTEGER(only_running)));
    json_t *all = json_array();

    while (database_next(rows))
        json_array_append_new(all, json_loads(database_text(rows, 0), 0, NULL));
    return all;
}

static int save(const struct sandbox *sandbox, const json_t *facts)
{
    CLEANUP(free_pointer) char *text = json_dumps(facts, JSON_COMPACT);

    return !text ? -ENOMEM
                 : database_run(
                       sandbox->control->database, "REPLACE INTO execs VALUES (?, ?, ?, ?)",
                       SQL_VALUES(SQL_INTEGER(sandbox->link.handle.generation),
                                  SQL_INTEGER(json_count(facts, "id")),
                                  SQL_INTEGER(!json_object_get(facts, "ended")), SQL_TEXT(text)));
}

json_t *execs_describe(struct sandbox *sandbox, uint64_t number)
{
    const struct waiting_exec *waiting = find_waiting(sandbox, number);
    CLEANUP(json_release)
    json_t *found = waiting || number == 0 ? NULL : load(sandbox, number, false);

    return json_incref(waiting ? waiting->facts : json_array_get(found, 0));
}

json_t *execs_describe_all(struct sandbox *sandbox)
{
    return load(sandbox, 0, false);
}

static size_t count_unfinished(struct sandbox *sandbox)
{
    CLEANUP(json_release) json_t *running = load(sandbox, 0, true);
    size_t count = json_array_size(running);

    LIST_EACH(link, &sandbox->vm->waiting_execs) {
        struct waiting_exec *exec = CONTAINER_OF(link, struct waiting_exec, link);
        if (clock_now_ms() - exec->made_ms > EXEC_WAIT_MS)
            drop(exec);
        else
            count++;
    }
    return count;
}

bool execs_are_running(struct sandbox *sandbox)
{
    return count_unfinished(sandbox) > 0 && sandbox->vm->report.state != VM_ENDED;
}

int64_t execs_prepare(struct sandbox *sandbox, json_t *request, struct error *error)
{
    struct vm *vm = sandbox->vm;

    if (count_unfinished(sandbox) >= EXECS_AT_ONCE)
        return FAIL(error, -EBUSY, "a sandbox runs up to %d commands at once", EXECS_AT_ONCE);
    vm->execs_made++;
    work_note_activity(vm);
    if (store_update_sandbox(sandbox->control, sandbox) < 0)
        return FAIL(error, -EIO, "cannot store it: %s",
                    database_failure(sandbox->control->database));

    struct waiting_exec *exec = malloc(sizeof(*exec));
    if (!exec)
        return FAIL_MEMORY(error);
    *exec = (struct waiting_exec){
        .number = vm->execs_made,
        .made_ms = clock_now_ms(),
        .request = json_incref(request),
        .facts = json_pack(
            "{sI ss so sO? sO?}", "id", (json_int_t)vm->execs_made, "state", "waiting", "command",
            redact_words(json_object_get(request, "command"), control_config(sandbox->control)),
            "user", body_get(request, "user"), "workdir", body_get(request, "workdir")),
    };
    list_append(&vm->waiting_execs, &exec->link);
    return (int64_t)vm->execs_made;
}

static void begin_record(struct record *record, const struct sandbox *sandbox, const json_t *facts,
                         const char *event)
{
    record_begin(record, RECORD_EXEC, &sandbox->link.identity);
    record_add_number(record, FIELD_EXEC, json_count(facts, "id"));
    record_add_text(record, FIELD_EVENT, event);
}

static int record_start(const struct sandbox *sandbox, const json_t *facts)
{
    struct slice command = slice_of(json_text(facts, "command")), program = command;
    struct record record;

    slice_cut(command, ' ', &program, NULL);
    begin_record(&record, sandbox, facts, "start");
    record_add_slice(&record, FIELD_PROGRAM, program);
    record_add_slice(&record, FIELD_COMMAND, command);
    record_add_text(&record, FIELD_DIRECTORY, json_text(facts, "workdir"));
    record_add_text(&record, FIELD_USER, json_text(facts, "user"));
    return recorder_write(&sandbox->control->worker.recorder, &record);
}

int execs_start(struct sandbox *sandbox, uint64_t number, int client, struct error *error)
{
    struct waiting_exec *exec = find_waiting(sandbox, number);
    uint64_t timeout_ms = 0;

    if (!exec)
        return FAIL(error, -ENOENT, "it has been started already");
    json_object_update_new(exec->facts, json_pack("{ss ss}", "state", "running", "started",
                                                  timestamp_format(clock_wall_us()).text));

    int status = body_read_duration(exec->request, "timeout", &timeout_ms, error);
    if (status == 0 && record_start(sandbox, exec->facts) < 0)
        status = FAIL(error, -ENOBUFS, "%s", reason_describe(REASON_LOG_FULL)->meaning);
    if (status == 0 && save(sandbox, exec->facts) < 0)
        status =
            FAIL(error, -EIO, "cannot store it: %s", database_failure(sandbox->control->database));

    json_t *order =
        json_pack("{ss sI sO sI sb}", "order", "start", "exec", (json_int_t)number, "request",
                  exec->request, "timeout_ms", (json_int_t)timeout_ms, "no_sudo",
                  json_is_true(json_object_get(vm_request(sandbox->vm), "no_sudo")));
    drop(exec);
    if (status < 0)
        json_decref(order);
    else if (!vm_order(sandbox, order, &client, 1))
        execs_note_end(sandbox, &(struct exec_message){(uint32_t)number, -1, .reason = REASON_BUSY,
                                                       .ended_us = clock_wall_us()});
    return status;
}

static void forget_first_ended(const struct sandbox *sandbox)
{
    ignore_result(database_run(
        sandbox->control->database,
        "DELETE FROM execs WHERE generation = ?1 AND number IN ("
        "  SELECT number FROM execs WHERE generation = ?1 AND NOT running"
        "  ORDER BY json_extract(facts, '$.ended') DESC, number DESC LIMIT -1 OFFSET ?2)",
        SQL_VALUES(SQL_INTEGER(sandbox->link.handle.generation), SQL_INTEGER(EXECS_KEPT))));
}

/* The keeper tells each new control again, and also when it has let go of the output. */
void execs_note_end(struct sandbox *sandbox, const struct exec_message *report)
{
    CLEANUP(json_release) json_t *facts = execs_describe(sandbox, report->exec);
    const bool is_news = strcmp(json_text(facts, "state"), "running") == 0;
    uint64_t started_us = report->ended_us;
    struct record record;

    if (!facts || timestamp_parse(slice_of(json_text(facts, "started")), &started_us) < 0)
        return;

    const uint64_t duration_ms = (report->ended_us - MIN(started_us, report->ended_us)) / 1000;
    json_object_update_new(facts, exec_describe_end(report));
    json_object_update_new(facts, json_pack("{ss ss sI}", "state", "ended", "ended",
                                            timestamp_format(report->ended_us).text, "duration_ms",
                                            (json_int_t)duration_ms));
    begin_record(&record, sandbox, facts, report->status < 0 ? "abort" : "exit");
    record_add_text(&record, FIELD_OUTCOME, exec_outcome(report));
    if (report->status >= 0)
        record_add_number(&record, FIELD_EXIT, (uint64_t)report->status);
    record_add_number(&record, FIELD_DURATION_MS, duration_ms);
    if (is_news)
        recorder_note(&sandbox->control->worker.recorder, &record);
    ignore_result(save(sandbox, facts));
    if (is_news && sandbox->vm->execs_made > EXECS_KEPT)
        forget_first_ended(sandbox);
    waiters_resume(&sandbox->vm->exec_waiters);
}

static void abort_all_but(struct sandbox *sandbox, uint64_t last,
                          const uint32_t spared[EXECS_AT_ONCE], enum reason reason)
{
    CLEANUP(json_release) json_t *running = load(sandbox, 0, true);
    const json_t *facts;
    size_t i;

    json_array_foreach(running, i, facts) {
        const uint32_t number = (uint32_t)json_count(facts, "id");
        bool runs = number > last;
        for (size_t slot = 0; spared && slot < EXECS_AT_ONCE; slot++)
            runs |= spared[slot] == number;
        if (!runs)
            execs_note_end(sandbox, &(struct exec_message){number, -1, .reason = reason,
                                                           .ended_us = clock_wall_us()});
    }
}

void execs_reconcile(struct sandbox *sandbox)
{
    if (sandbox->vm->execs_inherited > 0)
        abort_all_but(sandbox, sandbox->vm->execs_inherited, sandbox->vm->report.execs,
                      REASON_GATEWAY_STOPPED);
    sandbox->vm->execs_inherited = 0;
}

void execs_release(struct sandbox *sandbox)
{
    LIST_EACH(link, &sandbox->vm->waiting_execs)
        drop(CONTAINER_OF(link, struct waiting_exec, link));

    enum reason reason = sandbox->link.is_disk_only ? sandbox->vm->report.reason : sandbox->reason;
    abort_all_but(sandbox, UINT64_MAX, NULL, reason != REASON_NONE ? reason : REASON_KILLED);
    waiters_resume(&sandbox->vm->exec_waiters);
}
