#include "control/api/handlers/storage.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "control/api/handlers/vm.h"
#include "control/resources/disk_quota.h"
#include "control/sandbox/report.h"
#include "control/storage/images.h"
#include "control/storage/storage.h"
#include "control/vm/launch_spec.h"
#include "lib/base/file.h"

enum {
    SNAPSHOT_WAIT_MS = 900000
};

/* Changes the facts into what callers see. */
static json_t *present(struct control *control, enum storage_kind kind, json_t *facts)
{
    const struct sandbox *writer =
        kind == STORAGE_VOLUME ? storage_find_writer(control, facts) : NULL;

    json_object_set_new(facts, "used",
                        json_integer((json_int_t)storage_measure(kind, json_text(facts, "id"))));
    if (kind == STORAGE_VOLUME)
        json_object_set_new(facts, "sandbox",
                            writer ? json_string(writer->link.identity.name) : json_null());
    json_object_del(facts, "defaults");
    json_object_del(facts, "has_mounts");
    return facts;
}

static const char *own_tenant(const struct api_call *call)
{
    return call->caller.tenant[0] ? call->caller.tenant : NULL;
}

static void list(struct api_call *call, enum storage_kind kind, const char *key)
{
    json_t *all = storage_list(call->control, kind, own_tenant(call)), *each;
    size_t i;

    json_array_foreach(all, i, each)
        present(call->control, kind, each);
    call_reply(call, 200, json_pack("{so}", key, all));
}

void snapshots_list(struct api_call *call)
{
    list(call, STORAGE_SNAPSHOT, "snapshots");
}

void volumes_list(struct api_call *call)
{
    list(call, STORAGE_VOLUME, "volumes");
}

/* For the operator, who has named no tenant. */
static void refuse_if_owned_by_tenant(struct api_call *call, enum storage_kind kind)
{
    CLEANUP(json_release) json_t *all = storage_list(call->control, kind, NULL);
    const json_t *each;
    size_t i;

    json_array_foreach(all, i, each) {
        if (strcmp(json_text(each, "name"), call->parameters[0]) == 0) {
            call_fail(call, PROBLEM_NAME_AMBIGUOUS,
                      "'%1$s' belongs to the tenant %2$s; to remove that one, add --tenant %2$s",
                      call->parameters[0], json_text(each, "tenant"));
            return;
        }
    }
    call_reply_no_content(call);
}

/* Running clones have what they need of a snapshot open. */
static void remove_one(struct api_call *call, enum storage_kind kind)
{
    CLEANUP(json_release) json_t *options = call_read_query(call, "tenant");
    const char *tenant =
        own_tenant(call) ? own_tenant(call) : json_string_value(json_object_get(options, "tenant"));
    CLEANUP(json_release)
    json_t *facts = options ? storage_find(call->control, kind, call->parameters[0], tenant) : NULL;
    const struct sandbox *writer = facts ? storage_find_writer(call->control, facts) : NULL;
    struct list *waiters;

    if (!options)
        return;
    if (!facts && !tenant)
        refuse_if_owned_by_tenant(call, kind);
    else if (!facts)
        call_reply_no_content(call);
    else if (writer)
        call_fail(call, PROBLEM_VOLUME_BUSY, "the sandbox %s has the volume; remove that first",
                  writer->link.identity.name);
    else if (storage_remove(call->control, kind, facts, &waiters) < 0)
        call_fail(call, PROBLEM_UNAVAILABLE, "cannot remove it: %s",
                  database_failure(call->control->database));
    else
        call_wait(call, waiters, call_reply_no_content, CALL_WAIT_MS);
}

void snapshots_delete(struct api_call *call)
{
    remove_one(call, STORAGE_SNAPSHOT);
}

void volumes_delete(struct api_call *call)
{
    remove_one(call, STORAGE_VOLUME);
}

void volumes_create(struct api_call *call)
{
    struct control *control = call->control;
    char name[SANDBOX_NAME_MAX + 1], tenant[SANDBOX_NAME_MAX + 1];
    uint64_t size = control_config(control)->vm.volume_size;
    struct error error = {.text = "a volume needs a name"};

    if (body_check_members(call->body, "name tenant size", &error) < 0 ||
        body_read_name(call->body, "name", name, &error) < 0 ||
        body_read_name(call->body, "tenant", tenant, &error) < 0 ||
        body_read_size(call->body, "size", VM_DISK_MIN, &size, &error) < 0 || !name[0]) {
        call_fail(call, PROBLEM_BAD_REQUEST, "%s", error.text);
        return;
    }

    const char *owner = tenant[0] ? tenant : call->caller.tenant;
    CLEANUP(json_release) json_t *facts = storage_find(control, STORAGE_VOLUME, name, owner);
    const bool exists = facts != NULL;
    if (own_tenant(call) &&
        (strcmp(owner, own_tenant(call)) != 0 || size > control_config(control)->vm.volume_size))
        call_fail(call, PROBLEM_FORBIDDEN,
                  "a tenant's token can name no other tenant, and no size above vm.volume_size");
    else if (exists && json_count(facts, "size") != size)
        call_fail(call, PROBLEM_NAME_TAKEN, "a volume named '%s' exists, with another size", name);
    else if (!exists && storage_check_quota(control, STORAGE_VOLUME, owner, &error) < 0)
        call_fail(call, PROBLEM_AT_CAPACITY, "%s", error.text);
    else if (!exists && !(facts = storage_add_volume(control, name, owner, size)))
        call_fail(call, PROBLEM_UNAVAILABLE, "cannot store the volume");
    else
        call_reply(call, exists ? 200 : 201, present(control, STORAGE_VOLUME, json_incref(facts)));
}

/* A VM keeps the agent that it started with, which may be a snapshot's or an earlier release's. */
static int snapshot_format_of(const struct vm *vm)
{
    return (int)MAX(json_count(vm->facts, "snapshot_format"), 1U);
}

static json_t *describe_snapshot(const struct sandbox *sandbox, const char *name)
{
    const struct vm *vm = sandbox->vm;
    const json_t *request = vm_request(vm);
    json_t *facts = storage_new_metadata(STORAGE_SNAPSHOT, name, sandbox->link.identity.tenant);

    json_object_update_new(
        facts,
        json_pack("{si ss ss ss ss ss so sI sI sb sO}", "format", snapshot_format_of(vm), "sandbox",
                  sandbox->link.identity.id, "image", json_text(request, "image"), "digest",
                  json_text(vm->facts, "digest"), "vmm", json_text(vm->facts, "vmm"), "accel",
                  vm->report.accel == ACCEL_KVM ? "kvm" : "emulated", "cpus",
                  plan_describe_cpus(&vm->plan), "memory", (json_int_t)vm->plan.memory, "disk",
                  (json_int_t)vm->plan.disk, "has_mounts",
                  vm->plan.mount_count > 0 ||
                      json_is_true(json_object_get(vm->facts, "has_mounts")),
                  "defaults", request));
    return facts;
}

/* Also when the caller has gone. */
static void keep_snapshot(struct sandbox *sandbox, struct keeper_request *order,
                          struct order_done_message *answer)
{
    struct control *control = sandbox->control;
    const json_t *facts = order->context;
    char directory[sizeof(sandbox->vm->plan.image)];
    struct record record;

    if (answer->status == 0 &&
        !images_locate(control, json_text(facts, "image"), json_text(facts, "digest"), directory,
                       sizeof(directory)))
        answer->status =
            FAIL(&answer->error, -EBUSY, "the sandbox's image is gone, and a snapshot needs it");
    if (answer->status == 0 && storage_check_quota(control, STORAGE_SNAPSHOT,
                                                   json_text(facts, "tenant"), &answer->error) < 0)
        answer->status = -EBUSY;
    if (answer->status == 0 &&
        disk_quota_check(control, json_text(facts, "tenant"),
                         storage_measure(STORAGE_SNAPSHOT, json_text(facts, "id")),
                         &answer->error) < 0)
        answer->status = -EDQUOT;
    if (answer->status == 0 && storage_save(control, STORAGE_SNAPSHOT, facts) < 0)
        answer->status = FAIL(&answer->error, -EEXIST, "cannot store the snapshot: %s",
                              database_failure(control->database));
    if (answer->status < 0) {
        ignore_result(storage_remove(control, STORAGE_SNAPSHOT, facts, NULL));
        return;
    }
    sandbox_begin_record(sandbox, "snapshot", &record);
    record_add_text(&record, FIELD_SNAPSHOT, json_text(facts, "name"));
    recorder_note(&control->worker.recorder, &record);
}

static void answer_snapshot(struct api_call *call)
{
    if (lifecycle_check_answer(call, PROBLEM_SANDBOX_UNKNOWN))
        call_reply(
            call, 201,
            present(call->control, STORAGE_SNAPSHOT, json_copy(call->control->order_context)));
}

static int create_in(int directory, const char *name)
{
    CLEANUP(fd_close) int fd = openat(directory, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0);

    /* A jailed VMM reads it through a link, whatever the umask. The directory keeps others out. */
    return fd < 0 || fchmod(fd, 0644) < 0 ? -1 : fd_take(&fd);
}

static struct keeper_request *order_snapshot(struct sandbox *sandbox, json_t *facts)
{
    CLEANUP(fd_close)
    int directory = directory_make(AT_FDCWD, storage_locate(STORAGE_SNAPSHOT, facts).text, 0700);
    CLEANUP(fd_close)
    int state = create_in(directory, SNAPSHOT_STATE),
        memory = create_in(directory, SNAPSHOT_MEMORY);
    CLEANUP(fd_close)
    int disk = create_in(directory, SNAPSHOT_DISK), ledger = create_in(directory, SNAPSHOT_LEDGER);
    struct keeper_request *order = state < 0 || memory < 0 || disk < 0 || ledger < 0
                                       ? NULL
                                       : vm_order(sandbox, json_pack("{ss}", "order", "snapshot"),
                                                  (const int[]){state, memory, disk}, 3);

    if (!order) {
        ignore_result(storage_remove(sandbox->control, STORAGE_SNAPSHOT, facts, NULL));
        return NULL;
    }
    channel_send_with(control_supervisor(sandbox->control), MESSAGE_LEDGER_SAVE, &sandbox->link,
                      &ledger, 1);
    order->done = keep_snapshot;
    order->context = json_incref(facts);
    return order;
}

void snapshots_create(struct api_call *call)
{
    char name[SANDBOX_NAME_MAX + 1];
    struct error error = {.text = "give sandbox: the name or id of the one to save"};

    if (body_check_members(call->body, "sandbox name", &error) < 0 ||
        body_read_name(call->body, "name", name, &error) < 0 ||
        body_read_name(call->body, "sandbox", call->parameters[0], &error) < 0 ||
        !call->parameters[0][0]) {
        call_fail(call, PROBLEM_BAD_REQUEST, "%s", error.text);
        return;
    }
    if (!call_find_vm(call, NEEDS_GUEST))
        return;

    const struct plan *plan = &call->sandbox->vm->plan;
    const char *tenant = call->sandbox->link.identity.tenant;
    CLEANUP(json_release)
    json_t *holder = storage_find(call->control, STORAGE_SNAPSHOT, name, tenant);
    CLEANUP(json_release) json_t *facts = describe_snapshot(call->sandbox, name);
    if (plan->isolation != ISOLATION_MICROVM || plan->volume_count > 0)
        call_fail(call, PROBLEM_WRONG_STATE, "only a microVM without volumes can be saved");
    else if (holder)
        call_fail(call, PROBLEM_NAME_TAKEN, "a snapshot named '%s' exists", name);
    else if (storage_check_quota(call->control, STORAGE_SNAPSHOT, tenant, &error) < 0)
        call_fail(call, PROBLEM_AT_CAPACITY, "%s", error.text);
    else
        lifecycle_await(call, order_snapshot(call->sandbox, facts), answer_snapshot,
                        SNAPSHOT_WAIT_MS);
}
