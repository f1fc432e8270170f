#include "control/sandbox/sandbox.h"

#include "control/base/id.h"
#include "control/base/waiter.h"
#include "control/db/db.h"
#include "control/sandbox/approvals.h"
#include "control/sandbox/policy_refresh.h"
#include "control/sandbox/quarantine.h"
#include "control/sandbox/reconciler.h"
#include "control/sandbox/report.h"
#include "control/vm/launch_spec.h"
#include "control/vm/vm.h"
#include "control/vm/work.h"
#include "lib/base/clock.h"
#include "lib/base/hash.h"
#include "lib/base/log.h"
#include "lib/base/text.h"

static void release(struct sandbox *sandbox)
{
    vm_release(sandbox);
    cached_policy_release(&sandbox->policy);
    cached_policy_release(&sandbox->next_policy);
    free(sandbox->settings);
    free(sandbox->detail);
    free(sandbox);
}

static void unlist(struct sandbox *sandbox)
{
    struct control *control = sandbox->control;

    table_remove(&control->by_id, &sandbox->by_id);
    control->slots[sandbox->link.handle.slot] = NULL;
    control->spare_count -= sandbox->is_spare;
}

/* Takes the policy, also when it fails. */
static struct sandbox *enlist(struct control *control, const struct sandbox_spec *spec,
                              const char *settings, struct cached_policy *policy)
{
    struct sandbox *sandbox = calloc(1, sizeof(*sandbox));

    if (!sandbox) {
        cached_policy_release(&policy);
        return NULL;
    }
    sandbox->control = control;
    sandbox->link = spec->link;
    sandbox->range = spec->range;
    sandbox->policy = policy;
    sandbox->settings = strdup(settings);
    sandbox->is_spare = spec->is_spare;
    sandbox->vm = spec->link.kind == LINK_VM ? vm_new(spec) : NULL;

    const struct identity *identity = &sandbox->link.identity;
    if (policy && sandbox->settings && (sandbox->vm || spec->link.kind != LINK_VM) &&
        table_add(&control->by_id, &sandbox->by_id, slice_of(identity->id)) == 0) {
        control->spare_count += sandbox->is_spare;
        return control->slots[spec->link.handle.slot] = sandbox;
    }
    release(sandbox);
    return NULL;
}

/* One that was being made or removed when control died is removed now. */
static int load(struct control *control, const struct stored_sandbox *stored, struct error *error)
{
    CLEANUP(json_release) json_t *settings = json_loads(stored->settings, 0, NULL);
    CLEANUP(sandbox_spec_release) struct sandbox_spec spec = {0};
    int status = sandbox_spec_parse(settings, &spec, error);

    spec.launch = json_loads(stored->launch, 0, NULL);
    spec.is_spare = json_is_true(json_object_get(spec.launch, "spare"));
    if (status == 0 && spec.launch)
        status = plan_parse(json_object_get(spec.launch, "request"), &spec.plan, error);
    if (status < 0)
        return status;
    if (stored->handle.slot > SANDBOXES_MAX || control->slots[stored->handle.slot])
        return FAIL(error, -EBADMSG, "its slot is not its own");
    spec.link.handle = stored->handle;
    spec.link.address = stored->address;
    spec.link.is_disk_only = json_object_get(spec.launch, "disk_only") != NULL;
    TEXT_COPY(spec.link.identity.id, slice_of(stored->id));
    TEXT_COPY(spec.link.identity.name, slice_of(stored->name));

    struct sandbox *sandbox = enlist(control, &spec, stored->settings,
                                     policy_cache_acquire_stored(control, stored->policy_source));
    if (!sandbox)
        return FAIL_MEMORY(error);
    sandbox->created_us = stored->created_us;
    if (sandbox->vm)
        sandbox->vm->execs_made = stored->execs;
    sandbox->next_policy = cached_policy_share(sandbox->policy);
    sandbox->stored_policy = digest_of(slice_of(stored->policy_source));
    TEXT_COPY(sandbox->token, slice_of(stored->token));
    sandbox->has_run = stored->running;
    sandbox->state = stored->running ? SANDBOX_RUNNING : SANDBOX_REMOVING;
    steps_tell(sandbox);
    return 0;
}

int sandboxes_load(struct control *control, struct error *error)
{
    return store_each_sandbox(control, load, error);
}

struct sandbox *sandbox_find_named(struct control *control, const char *name, const char *tenant)
{
    SANDBOXES_EACH(link, control) {
        const struct identity *identity = &sandbox_of(link)->link.identity;
        if (strcmp(identity->name, name) == 0 && strcmp(identity->tenant, tenant) == 0)
            return sandbox_of(link);
    }
    return NULL;
}

struct sandbox *sandbox_find(struct control *control, const char *name, const char *tenant,
                             bool *ambiguous)
{
    struct table_entry *entry = table_find(&control->by_id, slice_of(name));
    struct sandbox *found = entry ? CONTAINER_OF(entry, struct sandbox, by_id) : NULL;

    *ambiguous = false;
    if (found && found->is_spare)
        return NULL;
    if (found)
        return !tenant[0] || strcmp(found->link.identity.tenant, tenant) == 0 ? found : NULL;
    if (tenant[0])
        return sandbox_find_named(control, name, tenant);
    SANDBOXES_EACH(link, control) {
        if (strcmp(sandbox_of(link)->link.identity.name, name) != 0)
            continue;
        *ambiguous = found != NULL;
        found = sandbox_of(link);
    }
    return found;
}

struct sandbox *sandbox_find_handle(struct control *control, struct handle handle)
{
    struct sandbox *sandbox = handle.slot <= SANDBOXES_MAX ? control->slots[handle.slot] : NULL;
    return sandbox && handle_equal(sandbox->link.handle, handle) ? sandbox : NULL;
}

static void choose_identity(struct control *control, struct link_message *link)
{
    do
        id_make(link->identity.id, sizeof(link->identity.id), "sb");
    while (table_find(&control->by_id, slice_of(link->identity.id)));
    if (!link->identity.name[0])
        TEXT_COPY(link->identity.name, slice_of(link->identity.id));
    for (link->handle.slot = 1; control->slots[link->handle.slot];)
        INVARIANT(++link->handle.slot <= SANDBOXES_MAX);
}

int sandbox_create(struct control *control, const struct sandbox_spec *spec, const char *settings,
                   struct cached_policy *policy, struct sandbox **created, struct error *error)
{
    struct sandbox_spec chosen = *spec;
    char secret[16];

    choose_identity(control, &chosen.link);
    chosen.link.create = true;
    if (spec->is_spare)
        json_object_set_new(spec->launch, "spare", json_true());

    struct sandbox *sandbox = enlist(control, &chosen, settings, cached_policy_share(policy));
    if (!sandbox)
        return FAIL_MEMORY(error);
    sandbox->created_us = clock_wall_us();
    sandbox->stored_policy = policy->digest;
    random_fill(secret, sizeof(secret));
    text_to_hex(sandbox->token, SLICE_OF_OBJECT(secret));
    if (store_add_sandbox(control, sandbox) < 0) {
        error_format(error, "cannot store the sandbox: %s", database_failure(control->database));
        unlist(sandbox);
        release(sandbox);
        return -EIO;
    }
    if (sandbox_record_event(sandbox, spec->link.kind == LINK_VM ? "create" : "attach") < 0)
        sandbox_fail(sandbox, REASON_LOG_FULL, -ENOBUFS, NULL);
    if (policy->head.quarantined) { /* by the quarantine of an earlier sandbox */
        ignore_result(quarantine_remember(sandbox));
        ignore_result(sandbox_record_event(sandbox, "quarantine"));
    }
    steps_tell(sandbox);
    site_note_policy(control, policy);
    *created = sandbox;
    return 0;
}

int sandbox_adopt(struct sandbox *spare, const struct sandbox_spec *spec, const char *settings,
                  struct cached_policy *policy, struct error *error)
{
    struct identity *identity = &spare->link.identity;
    struct vm *vm = spare->vm;
    char *copy = strdup(settings);

    if (!copy)
        return FAIL_MEMORY(error);
    free(spare->settings);
    spare->settings = copy;
    cached_policy_release(&spare->policy);
    cached_policy_release(&spare->next_policy);
    spare->policy = cached_policy_share(policy);
    spare->stored_policy = policy->digest;
    spare->created_us = clock_wall_us();
    spare->is_spare = false;
    spare->control->spare_count--;
    TEXT_COPY(identity->name,
              slice_of(spec->link.identity.name[0] ? spec->link.identity.name : identity->id));
    TEXT_COPY(identity->tenant, slice_of(spec->link.identity.tenant));
    json_decref(vm->facts);
    vm->facts = json_incref(spec->launch);
    json_object_update_new(vm->facts, json_pack("{sb si}", "pooled", true, "state", VM_READY));
    vm->plan.terms = spec->plan.terms;
    steps_tell(spare);
    if (store_rename_sandbox(spare->control, spare) < 0 ||
        !vm_set_lifetime(spare, json_count(vm->facts, "lifetime_ms")))
        sandbox_fail(spare, REASON_BUSY, -EIO, "it cannot be taken from the pool");
    if (sandbox_record_event(spare, "create") < 0)
        sandbox_fail(spare, REASON_LOG_FULL, -ENOBUFS, NULL);
    site_note_policy(spare->control, policy);
    return 0;
}

int sandbox_set_policy(struct sandbox *sandbox, struct cached_policy *policy, struct error *error)
{
    struct control *control = sandbox->control;
    struct cached_policy *before = sandbox->policy;
    bool differs = !digest_equal(&policy->digest, &sandbox->stored_policy);
    const bool is_lifted = before->head.quarantined && !policy->head.quarantined;
    int status = differs ? policy_store_save(policy, error) : 0;

    sandbox->policy = policy;
    /* A full log must not keep a quarantine, or any other change, from taking effect. */
    if (status == -ENOBUFS && store_put_policy(control, &policy->digest, policy->source, 0) == 0)
        status = 0;
    /* In this order, so that a crash between any two leaves a quarantine in force. */
    if (status == 0 && ((policy->head.quarantined && quarantine_remember(sandbox) < 0) ||
                        (differs && store_update_sandbox(control, sandbox) < 0) ||
                        (is_lifted && quarantine_forget(sandbox) < 0)))
        status = FAIL(error, -EIO, "cannot store it: %s", database_failure(control->database));
    if (status < 0) {
        sandbox->policy = before;
        return status;
    }
    if (differs)
        ignore_result(
            sandbox_record_event(sandbox, policy->head.quarantined ? "quarantine" : "policy"));
    if (differs || policy->broken != before->broken)
        steps_tell(sandbox);
    sandbox->stored_policy = policy->digest;
    cached_policy_share(policy);
    cached_policy_release(&before);
    cached_policy_release(&sandbox->next_policy);
    site_note_policy(control, policy);
    return 0;
}

void sandbox_find_layers(const struct sandbox *sandbox,
                         const struct cached_policy *layers[LAYER_COUNT])
{
    const char *tenant = sandbox->link.identity.tenant;

    layers[LAYER_OWN] = sandbox->policy;
    layers[LAYER_SITE_CEILING] = site_find_ceiling(sandbox->control, "");
    layers[LAYER_TENANT_CEILING] = tenant[0] ? site_find_ceiling(sandbox->control, tenant) : NULL;
}

void sandbox_remove(struct sandbox *sandbox)
{
    if (sandbox->state == SANDBOX_REMOVING)
        return;
    if (!sandbox->has_run && sandbox->link.release == RELEASE_NEVER)
        sandbox->link.release = RELEASE_IF_NEW;
    sandbox->state = SANDBOX_REMOVING;
    /* If this is lost, the next start finds that the link is gone, and comes to the same end. */
    ignore_result(store_update_sandbox(sandbox->control, sandbox));
    steps_tell(sandbox);
}

void sandbox_fail(struct sandbox *sandbox, enum reason reason, int failure, const char *detail)
{
    if (sandbox->state == SANDBOX_REMOVING)
        return;
    if (sandbox->state == SANDBOX_RUNNING && work_is_tracked(sandbox->vm)) {
        vm_keep_only_disk(sandbox, reason, detail);
        return;
    }
    if (sandbox->is_spare) {
        log_line("a VM of the pool has failed: %s",
                 detail && detail[0] ? detail : reason_describe(reason)->meaning);
        sandbox->control->spare_failed_ms = clock_now_ms();
    }
    sandbox->reason = reason;
    sandbox->failure = failure;
    sandbox->detail = detail && detail[0] ? strdup(detail) : NULL;
    sandbox_remove(sandbox);
}

void sandbox_note_progress(struct sandbox *sandbox)
{
    if (sandbox->state == SANDBOX_STARTING && !sandbox->untold && !sandbox->unacknowledged &&
        !sandbox->is_spare && (!sandbox->vm || sandbox->vm->has_booted)) {
        sandbox->state = SANDBOX_RUNNING;
        if (sandbox->vm && json_count(sandbox->vm->facts, "lifetime_ms") > 0)
            vm_set_lifetime(sandbox, json_count(sandbox->vm->facts, "lifetime_ms"));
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

    vm_abandon(sandbox);
    approvals_withdraw(sandbox);
    ignore_result(
        sandbox_record_event(sandbox, sandbox->link.kind == LINK_VM ? "remove" : "detach"));
    if (store_retire_sandbox(control, sandbox) < 0) {
        /* Its slot must not be given out again. The next start reads the truth anew. */
        log_line("cannot remove a sandbox from the database: %s",
                 database_failure(control->database));
        exit(EXIT_FAILURE);
    }
    unlist(sandbox);
    waiters_resume(&sandbox->usage_waiters);
    waiters_resume(&sandbox->waiters);
    release(sandbox);
}
