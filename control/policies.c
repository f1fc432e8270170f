#include "control/policies.h"

#include "control/steps.h"
#include "control/store.h"
#include "control/waiter.h"
#include "lib/base/file.h"
#include "lib/policy/compile.h"

#define WARNINGS_MAX (8 * KIB)

static void compile(struct task *task)
{
    struct held_policy *held = CONTAINER_OF(task, struct held_policy, task);
    CLEANUP(json_release) json_t *source = json_loads(held->source, JSON_DECODE_ANY, NULL);
    CLEANUP(json_release) json_t *empty = json_object();
    CLEANUP(free_pointer) struct policy *policy = NULL;
    struct error ignored;

    error_format(&held->error, "the policy's source is not JSON");
    held->broken = !source || policy_compile(source, &policy, &held->warnings, &held->error) < 0;
    if (held->broken && policy_compile(empty, &policy, NULL, &ignored) < 0)
        return;
    held->head = *policy;
    held->block = file_seal("policy", (struct slice){(const char *)policy, policy_size(policy)});
    if (held->block < 0)
        error_format_cause(&held->error, held->block, "cannot keep the compiled policy");
    held->broken |= held->block < 0;
}

static void forget_source(struct held_policy *held)
{
    free(held->source);
    held->source = NULL;
}

static void alert_broken(const struct held_policy *held)
{
    struct record record;

    record_begin(&record, RECORD_ALERT, NULL);
    record_add_reason(&record, REASON_BAD_POLICY);
    record_add_text(&record, FIELD_POLICY, digest_format(&held->digest).text);
    record_add_text(&record, FIELD_DETAIL, held->error.text);
    recorder_note(&held->control->worker.recorder, &record);
}

static void finish_compiling(struct task *task)
{
    struct held_policy *held = CONTAINER_OF(task, struct held_policy, task);
    struct control *control = held->control;

    held->compiled = true;
    control->compiling--;
    if (held->stored && held->broken)
        alert_broken(held);
    if (held->stored)
        forget_source(held);
    waiters_resume(&held->waiters);
    policies_release(&held);
    steps_run(control);
}

struct held_policy *policies_acquire(struct control *control, const char *source)
{
    struct digest digest = digest_of(slice_of(source));
    struct table_entry *known = table_find(&control->policies, SLICE_OF_OBJECT(digest));
    if (known)
        return policies_share(CONTAINER_OF(known, struct held_policy, entry));

    struct held_policy *held = malloc(sizeof(*held));
    if (!held)
        return NULL;
    *held = (struct held_policy){
        .control = control,
        .digest = digest,
        .users = 2, /* the caller and the task */
        .task = {.work = compile, .done = finish_compiling},
        .source = strdup(source),
        .warnings = BUFFER_UP_TO(WARNINGS_MAX),
        .block = -1,
    };
    if (held->source &&
        table_add(&control->policies, &held->entry, SLICE_OF_OBJECT(held->digest)) == 0) {
        if (offload_submit(&control->offload, &held->task) == 0) {
            control->compiling++;
            return held;
        }
        table_remove(&control->policies, &held->entry);
    }
    forget_source(held);
    free(held);
    return NULL;
}

struct held_policy *policies_restore(struct control *control, const char *source)
{
    struct held_policy *held = policies_acquire(control, source);

    if (held)
        held->stored = true;
    return held;
}

void policies_release(struct held_policy **policy)
{
    struct held_policy *held = *policy;

    *policy = NULL;
    if (!held || --held->users > 0)
        return;
    if (held->stored)
        ignore_result(store_put_policy(held->control, &held->digest, NULL));
    table_remove(&held->control->policies, &held->entry);
    forget_source(held);
    buffer_free(&held->warnings);
    fd_close(&held->block);
    free(held);
}

/* As much as one record takes, ending between two characters. */
static struct slice next_part(struct slice *rest)
{
    size_t size = MIN(rest->size, (size_t)RECORD_TEXT_MAX);

    while (size < rest->size && (rest->data[size] & 0xc0) == 0x80)
        size--;

    struct slice part = slice_head(*rest, size);
    *rest = slice_skip(*rest, size);
    return part;
}

static int record_text(const struct held_policy *held)
{
    struct slice rest = slice_of(held->source);
    struct record record;
    size_t parts = 0;
    int status = 0;

    for (struct slice counted = rest; counted.size > 0; parts++)
        next_part(&counted);
    for (size_t part = 1; status == 0 && part <= parts; part++) {
        record_begin(&record, RECORD_POLICY, NULL);
        record_add_text(&record, FIELD_POLICY, held->head.short_digest);
        record_add_slice(&record, FIELD_TEXT, next_part(&rest));
        if (parts > 1) {
            record_add_number(&record, FIELD_PART, part);
            record_add_number(&record, FIELD_PARTS, parts);
        }
        status = recorder_write(&held->control->worker.recorder, &record);
    }
    return status;
}

int policies_store(struct held_policy *held, struct error *error)
{
    struct control *control = held->control;

    if (held->stored)
        return 0;
    if (!store_knows_policy(control, &held->digest) && record_text(held) < 0)
        return FAIL(error, -ENOBUFS, "the audit log cannot take the policy's text");
    if (store_put_policy(control, &held->digest, held->source) < 0)
        return FAIL(error, -EIO, "cannot store the policy: %s",
                    database_failure(control->database));
    held->stored = true;
    forget_source(held);
    return 0;
}
