#include "control/sandbox.h"

#include "control/steps.h"
#include "control/store.h"
#include "control/vm.h"
#include "control/waiter.h"
#include "lib/base/clock.h"
#include "lib/base/hash.h"
#include "lib/base/log.h"
#include "lib/base/text.h"

#define ENFORCEMENT "yard"

static json_t *labels_of(const struct sandbox *sandbox)
{
    CLEANUP(json_release) json_t *settings = json_loads(sandbox->settings, 0, NULL);
    json_t *labels = json_object_get(settings, "labels");

    return json_is_object(labels) ? json_incref(labels) : json_object();
}

static void record_add_labels(struct record *record, const struct sandbox *sandbox)
{
    CLEANUP(buffer_free) struct buffer lines = BUFFER_UP_TO(RECORD_TEXT_MAX);
    CLEANUP(json_release) json_t *labels = labels_of(sandbox);
    const char *key;
    json_t *value;

    json_object_foreach(labels, key, value)
        buffer_format(&lines, "%s=%s\n", key, json_string_value(value));
    record_add_slice(record, FIELD_LABELS, buffer_slice(&lines));
}

static int record_event(const struct sandbox *sandbox, const char *event)
{
    struct address address = address_from_ipv4(sandbox->link.address);
    struct record record;

    record_begin(&record, RECORD_SANDBOX, &sandbox->link.identity);
    record_add_text(&record, FIELD_EVENT, event);
    if (sandbox->reason != REASON_NONE)
        record_add_reason(&record, sandbox->reason);
    record_add_text(&record, FIELD_POLICY, digest_format(&sandbox->policy->digest).text);
    record_add_address(&record, &address);
    record_add_text(&record, FIELD_ENFORCEMENT, ENFORCEMENT);
    record_add_text(&record, FIELD_IMAGE, sandbox->link.image);
    record_add_labels(&record, sandbox);
    record_add_text(&record, FIELD_DETAIL, sandbox->detail);
    return recorder_write(&sandbox->control->worker.recorder, &record);
}

static void release(struct sandbox *sandbox)
{
    policies_release(&sandbox->policy);
    free(sandbox->settings);
    free(sandbox->detail);
    free(sandbox);
}

static void unlist(struct sandbox *sandbox)
{
    struct control *control = sandbox->control;

    table_remove(&control->by_id, &sandbox->by_id);
    table_remove(&control->by_name, &sandbox->by_name);
    control->slots[sandbox->link.handle.slot] = NULL;
}

/* Takes the policy, also when it fails. */
static struct sandbox *enlist(struct control *control, const struct link_message *link,
                              const char *settings, struct held_policy *policy)
{
    struct sandbox *sandbox = calloc(1, sizeof(*sandbox));

    if (!sandbox) {
        policies_release(&policy);
        return NULL;
    }
    sandbox->control = control;
    sandbox->link = *link;
    sandbox->policy = policy;
    sandbox->settings = strdup(settings);

    const struct identity *identity = &sandbox->link.identity;
    if (policy && sandbox->settings &&
        table_add(&control->by_id, &sandbox->by_id, slice_of(identity->id)) == 0) {
        if (table_add(&control->by_name, &sandbox->by_name, slice_of(identity->name)) == 0)
            return control->slots[link->handle.slot] = sandbox;
        table_remove(&control->by_id, &sandbox->by_id);
    }
    release(sandbox);
    return NULL;
}

/* One that was being made or removed when control died is removed now. */
static int load(struct control *control, const struct stored_sandbox *stored, struct error *error)
{
    CLEANUP(json_release) json_t *settings = json_loads(stored->settings, 0, NULL);
    struct spec spec;
    int status = spec_parse(settings, &spec, error);

    if (status < 0)
        return status;
    if (stored->handle.slot > SANDBOXES_MAX || control->slots[stored->handle.slot] ||
        sandbox_find(control, stored->name))
        return FAIL(error, -EBADMSG, "its slot or name is not its own");
    spec.link.handle = stored->handle;
    spec.link.address = stored->address;
    TEXT_COPY(spec.link.identity.id, slice_of(stored->id));
    TEXT_COPY(spec.link.identity.name, slice_of(stored->name));

    struct sandbox *sandbox = enlist(control, &spec.link, stored->settings,
                                     policies_restore(control, stored->policy_source));
    if (!sandbox)
        return FAIL_MEMORY(error);
    sandbox->created_us = stored->created_us;
    sandbox->execs_made = stored->execs;
    sandbox->has_run = stored->running;
    sandbox->state = stored->running ? SANDBOX_RUNNING : SANDBOX_REMOVING;
    steps_tell(sandbox);
    return 0;
}

int sandboxes_load(struct control *control, struct error *error)
{
    return store_each_sandbox(control, load, error);
}

struct sandbox *sandbox_find(struct control *control, const char *name)
{
    struct table_entry *entry = table_find(&control->by_id, slice_of(name));

    if (entry)
        return CONTAINER_OF(entry, struct sandbox, by_id);
    entry = table_find(&control->by_name, slice_of(name));
    return entry ? CONTAINER_OF(entry, struct sandbox, by_name) : NULL;
}

struct sandbox *sandbox_find_handle(struct control *control, struct handle handle)
{
    struct sandbox *sandbox = handle.slot <= SANDBOXES_MAX ? control->slots[handle.slot] : NULL;
    return sandbox && handle_equal(sandbox->link.handle, handle) ? sandbox : NULL;
}

static void choose_identity(struct control *control, struct link_message *link)
{
    do
        TEXT_FORMAT(link->identity.id, "sb-%012llx", (unsigned long long)random_number() >> 16);
    while (sandbox_find(control, link->identity.id));
    if (!link->identity.name[0])
        TEXT_COPY(link->identity.name, slice_of(link->identity.id));
    for (link->handle.slot = 1; control->slots[link->handle.slot];)
        INVARIANT(++link->handle.slot <= SANDBOXES_MAX);
}

int sandbox_create(struct control *control, const struct spec *spec, const char *settings,
                   struct held_policy *policy, struct sandbox **created, struct error *error)
{
    struct link_message link = spec->link;

    choose_identity(control, &link);
    link.create = true;

    struct sandbox *sandbox = enlist(control, &link, settings, policies_share(policy));
    if (!sandbox)
        return FAIL_MEMORY(error);
    sandbox->created_us = clock_wall_us();
    if (store_add_sandbox(control, sandbox) < 0) {
        error_format(error, "cannot store the sandbox: %s", database_failure(control->database));
        unlist(sandbox);
        release(sandbox);
        return -EIO;
    }
    if (record_event(sandbox, link.kind == LINK_VM ? "create" : "attach") < 0)
        sandbox_fail(sandbox, REASON_LOG_FULL, -ENOBUFS, NULL);
    steps_tell(sandbox);
    *created = sandbox;
    return 0;
}

int sandbox_set_policy(struct sandbox *sandbox, struct held_policy *policy, struct error *error)
{
    struct control *control = sandbox->control;
    struct held_policy *before = sandbox->policy;

    if (policy == before)
        return 0;
    sandbox->policy = policy;

    int status = record_event(sandbox, "policy");
    if (status < 0)
        error_format(error, "%s", reason_describe(REASON_LOG_FULL)->meaning);
    else if (store_update_sandbox(control, sandbox) < 0)
        status = FAIL(error, -EIO, "cannot store it: %s", database_failure(control->database));
    if (status < 0) {
        sandbox->policy = before;
        return status;
    }
    policies_share(policy);
    policies_release(&before);
    steps_tell(sandbox);
    return 0;
}

void sandbox_remove(struct sandbox *sandbox)
{
    if (sandbox->state == SANDBOX_REMOVING)
        return;
    sandbox->state = SANDBOX_REMOVING;
    /* If this is lost, the next start finds that the link is gone, and comes to the same end. */
    ignore_result(store_update_sandbox(sandbox->control, sandbox));
    steps_tell(sandbox);
}

void sandbox_fail(struct sandbox *sandbox, enum reason reason, int failure, const char *detail)
{
    if (sandbox->state == SANDBOX_REMOVING)
        return;
    sandbox->reason = reason;
    sandbox->failure = failure;
    sandbox->detail = detail && detail[0] ? strdup(detail) : NULL;
    sandbox_remove(sandbox);
}

void sandbox_note_progress(struct sandbox *sandbox)
{
    if (sandbox->state == SANDBOX_STARTING && !sandbox->untold && !sandbox->unacknowledged &&
        (sandbox->link.kind != LINK_VM || sandbox->booted)) {
        sandbox->state = SANDBOX_RUNNING;
        sandbox->has_run = store_update_sandbox(sandbox->control, sandbox) == 0;
        if (!sandbox->has_run)
            sandbox_fail(sandbox, REASON_BUSY, -EIO, database_failure(sandbox->control->database));
    }
    if (sandbox_is_settled(sandbox))
        waiters_resume(&sandbox->waiters);
}

void sandbox_destroy(struct sandbox *sandbox)
{
    struct control *control = sandbox->control;

    ignore_result(record_event(sandbox, sandbox->link.kind == LINK_VM ? "remove" : "detach"));
    if (store_retire_sandbox(control, sandbox) < 0) {
        /* Its slot must not be given out again. The next start reads the truth anew. */
        log_line("cannot remove a sandbox from the database: %s",
                 database_failure(control->database));
        exit(EXIT_FAILURE);
    }
    vm_release(sandbox);
    unlist(sandbox);
    waiters_resume(&sandbox->waiters);
    release(sandbox);
}

static void describe_vm(const struct sandbox *sandbox, json_t *facts)
{
    const struct link_message *link = &sandbox->link;
    const char *accel = sandbox->accel == ACCEL_KVM ? "kvm" : "emulated";

    json_object_update_new(
        facts,
        json_pack("{ss sI sI sI sb ss?}", "image", link->image, "cpus", (json_int_t)link->cpus,
                  "memory", (json_int_t)link->memory, "disk", (json_int_t)link->disk, "ephemeral",
                  (int)link->ephemeral, "accel", sandbox->booted ? accel : NULL));
}

json_t *sandbox_describe(const struct sandbox *sandbox)
{
    static const char *const states[] = {"starting", "running", "removing"};
    const struct link_message *link = &sandbox->link;
    const char *tenant = link->identity.tenant[0] ? link->identity.tenant : NULL;
    struct address_text gateway =
        ipv4_format(config_gateway_address(control_config(sandbox->control)));
    json_t *facts =
        json_pack("{ss ss ss? so ss ss ss ss ss ss# ss}", "id", link->identity.id, "name",
                  link->identity.name, "tenant", tenant, "labels", labels_of(sandbox), "state",
                  states[sandbox->state], "enforcement", ENFORCEMENT, "address",
                  ipv4_format(link->address).text, "gateway", gateway.text, "resolver",
                  gateway.text, "policy", digest_format(&sandbox->policy->digest).text, 12,
                  "created", timestamp_format(sandbox->created_us).text);

    if (link->kind == LINK_VM)
        describe_vm(sandbox, facts);
    else
        json_object_set_new(facts, "netns", json_string(link->netns));
    return facts;
}
