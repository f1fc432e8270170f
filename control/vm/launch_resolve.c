#include "control/vm/launch_resolve.h"

#include "control/resources/disk_quota.h"
#include "control/storage/images.h"
#include "control/storage/storage.h"
#include "control/vm/launch_spec.h"
#include "control/vm/vm.h"
#include "lib/base/text.h"

const char *launch_image_name(const json_t *request)
{
    if (body_get(request, "snapshot"))
        return NULL;
    if (body_get(request, "image"))
        return json_text(request, "image");
    return strcmp(json_text(request, "isolation"), "process") == 0 ? NULL : IMAGE_DEFAULT;
}

static void inherit(json_t *settled, const json_t *from, const char *keys)
{
    for (struct slice rest = slice_of(keys), key; slice_next_word(&rest, &key);) {
        const json_t *own = json_object_getn(settled, key.data, key.size);
        if (!own || json_is_null(own))
            json_object_setn(settled, key.data, key.size,
                             json_object_getn(from, key.data, key.size));
    }
}

static enum api_problem take_snapshot(struct control *control, json_t *launch, const char *tenant,
                                      struct error *error)
{
    static const char *const fixed[] = {"image", "cpus", "memory", "disk"};
    json_t *settled = json_object_get(launch, "request");
    const char *name = json_text(settled, "snapshot");
    CLEANUP(json_release)
    json_t *snapshot = storage_find(control, STORAGE_SNAPSHOT, name, tenant);

    if (!snapshot)
        return FAIL(error, PROBLEM_SNAPSHOT_UNKNOWN, "there is no snapshot '%s'%s%s", name,
                    tenant[0] ? " of the tenant " : "", tenant);
    if (json_count(snapshot, "format") > SNAPSHOT_FORMAT_VERSION)
        return FAIL(error, PROBLEM_WRONG_STATE,
                    "a newer Postern made the snapshot '%s'; upgrade this one", name);
    for (size_t i = 0; i < ARRAY_SIZE(fixed); i++)
        if (body_get(settled, fixed[i]))
            return FAIL(error, PROBLEM_BAD_REQUEST, "a clone has its snapshot's %s; leave that out",
                        fixed[i]);
    if (json_array_size(json_object_get(settled, "volumes")) > 0 ||
        strcmp(json_text(settled, "isolation"), "process") == 0)
        return FAIL(error, PROBLEM_BAD_REQUEST, "a clone is a microVM, and can have no volumes");
    if (json_is_true(json_object_get(snapshot, "has_mounts")) &&
        json_array_size(json_object_get(settled, "mounts")) > 0)
        return FAIL(error, PROBLEM_BAD_REQUEST,
                    "the snapshot has mounts, so its clones can have no others");
    inherit(settled, snapshot, "image cpus memory disk");
    inherit(settled, json_object_get(snapshot, "defaults"), "pids no_sudo env user workdir");
    json_object_update_missing(json_object_get(settled, "env"),
                               json_object_get(json_object_get(snapshot, "defaults"), "env"));
    inherit(launch, snapshot, "digest vmm accel has_mounts");
    json_object_set(launch, "snapshot", json_object_get(snapshot, "id"));
    json_object_set(launch, "snapshot_format", json_object_get(snapshot, "format"));
    return NO_PROBLEM;
}

static enum api_problem take_image(struct control *control, json_t *launch, const char *name,
                                   struct error *error)
{
    CLEANUP(json_release) json_t *manifest = images_read(control, name, IMAGE_MANIFEST);
    json_t *settled = json_object_get(launch, "request");

    if (!manifest)
        return FAIL(error, PROBLEM_IMAGE_UNKNOWN, "there is no image '%s'", name);
    json_object_set_new(settled, "image", json_string(name));
    inherit(settled, manifest,
            strcmp(json_text(settled, "isolation"), "process") == 0 ? "workdir" : "user workdir");
    inherit(launch, manifest, "digest");
    return NO_PROBLEM;
}

/* The host mounts a volume for process isolation, so it must never be one that a VM has written. */
static enum api_problem take_volume(struct control *control, struct sandbox_spec *spec,
                                    const char *name, struct planned_volume *planned, json_t *made,
                                    struct error *error)
{
    const char *tenant = spec->link.identity.tenant;
    const char *isolation = plan_isolation_name(&spec->plan);
    CLEANUP(json_release) json_t *volume = storage_find(control, STORAGE_VOLUME, name, tenant);
    const struct sandbox *writer = volume ? storage_find_writer(control, volume) : NULL;
    json_t *taken = json_object_get(spec->launch, "volumes");

    if (!volume && storage_check_quota(control, STORAGE_VOLUME, tenant, error) < 0)
        return PROBLEM_AT_CAPACITY;
    if (!volume) {
        volume = storage_add_volume(control, name, tenant, control_config(control)->vm.volume_size);
        json_array_append(made, volume);
    }
    if (writer || json_object_get(taken, json_text(volume, "id")))
        return FAIL(error, PROBLEM_VOLUME_BUSY,
                    "the volume '%s' has one writer at a time, and that is %s", name,
                    writer ? writer->link.identity.name : "this sandbox");
    if (body_get(volume, "isolation") && strcmp(json_text(volume, "isolation"), isolation) != 0)
        return FAIL(error, PROBLEM_WRONG_STATE, "the volume '%s' is for %s isolation", name,
                    json_text(volume, "isolation"));
    if (json_object_set_new(volume, "isolation", json_string(isolation)) < 0 ||
        storage_save(control, STORAGE_VOLUME, volume) < 0)
        return FAIL(error, PROBLEM_UNAVAILABLE, "cannot store the volume '%s'", name);
    TEXT_COPY(planned->id, slice_of(json_text(volume, "id")));
    planned->size = json_count(volume, "size");
    json_object_set_new(taken, planned->id, json_true());
    return NO_PROBLEM;
}

static void set_lifetime(const struct config *config, struct sandbox_spec *spec)
{
    uint64_t lifetime_ms = spec->plan.terms.ephemeral ? 0 : config->vm.lifetime_ms;

    ignore_result(body_read_duration(json_object_get(spec->launch, "request"), "timeout",
                                     &lifetime_ms, &(struct error){0}));
    json_object_set_new(spec->launch, "lifetime_ms", json_integer((json_int_t)lifetime_ms));
}

static enum api_problem complete_plan(struct control *control, struct sandbox_spec *spec,
                                      struct error *error)
{
    const struct config *config = control_config(control);
    const json_t *launch = spec->launch, *settled = json_object_get(launch, "request");
    struct plan *plan = &spec->plan;

    if (plan_parse(settled, plan, error) < 0)
        return PROBLEM_BAD_REQUEST;
    TEXT_COPY(plan->digest, slice_of(json_text(launch, "digest")));
    TEXT_COPY(plan->snapshot, slice_of(json_text(launch, "snapshot")));
    plan->snapshot_format = (uint32_t)json_count(launch, "snapshot_format");
    if (plan->digest[0] && !images_locate(control, json_text(settled, "image"), plan->digest,
                                          plan->image, sizeof(plan->image)))
        return FAIL(error, PROBLEM_WRONG_STATE, "the snapshot's image, %s, is gone", plan->digest);
    plan->vmm = !plan->snapshot[0]                              ? config->vm.vmm
                : strcmp(json_text(launch, "vmm"), "qemu") == 0 ? VMM_QEMU
                                                                : VMM_FIRECRACKER;
    plan->accel = !plan->snapshot[0]                               ? config->vm.accel
                  : strcmp(json_text(launch, "accel"), "kvm") == 0 ? ACCEL_KVM
                                                                   : ACCEL_EMULATED;
    if (plan->snapshot[0] && plan->accel == ACCEL_EMULATED && config->vm.accel == ACCEL_KVM)
        return FAIL(error, PROBLEM_WRONG_STATE,
                    "the snapshot is of an emulated VM, which vm.accel rules out");
    json_object_set_new(spec->launch, "vmm",
                        json_string(plan->isolation == ISOLATION_PROCESS ? "bubblewrap"
                                    : plan->vmm == VMM_QEMU              ? "qemu"
                                                                         : "firecracker"));
    set_lifetime(config, spec);
    return NO_PROBLEM;
}

enum api_problem launch_take_volumes(struct control *control, struct sandbox_spec *spec,
                                     struct error *error)
{
    const json_t *wanted = json_object_get(json_object_get(spec->launch, "request"), "volumes"),
                 *each;
    CLEANUP(json_release) json_t *made = json_array();
    enum api_problem problem = NO_PROBLEM;
    size_t i;

    json_array_foreach(wanted, i, each)
        if (problem == NO_PROBLEM)
            problem = take_volume(control, spec, json_text(each, "name"), &spec->plan.volumes[i],
                                  made, error);
    json_array_foreach(made, i, each)
        if (problem != NO_PROBLEM)
            ignore_result(storage_remove(control, STORAGE_VOLUME, each, NULL));
    if (problem == NO_PROBLEM && spec->plan.volume_count > 0)
        disk_quota_allot_to_volumes(control, spec);
    return problem;
}

enum api_problem launch_resolve(struct control *control, const json_t *request,
                                struct sandbox_spec *spec, struct error *error)
{
    json_t *settled = json_object();
    const char *image = launch_image_name(request);

    inherit(settled, request, PLAN_MEMBERS);
    spec->launch = json_pack("{so s{} si}", "request", json_deep_copy(settled), "volumes",
                             "snapshot_format", SNAPSHOT_FORMAT_VERSION);
    json_decref(settled);
    if (!spec->launch)
        return FAIL(error, PROBLEM_UNAVAILABLE, "there is no memory for the sandbox");

    const enum api_problem problem =
        image ? take_image(control, spec->launch, image, error)
        : body_get(request, "snapshot")
            ? take_snapshot(control, spec->launch, spec->link.identity.tenant, error)
            : NO_PROBLEM;
    return problem == NO_PROBLEM ? complete_plan(control, spec, error) : problem;
}

int launch_recall_plan(struct control *control, const struct vm *vm, struct plan *plan,
                       struct error *error)
{
    const char *id;
    json_t *taken;
    size_t count = 0;

    if (plan_parse(vm_request(vm), plan, error) < 0)
        return -EINVAL;
    TEXT_COPY(plan->digest, slice_of(json_text(vm->facts, "digest")));
    if (plan->digest[0] && !images_locate(control, json_text(vm_request(vm), "image"), plan->digest,
                                          plan->image, sizeof(plan->image)))
        return FAIL(error, -ENOENT, "the sandbox's image, %s, is gone", plan->digest);
    plan->vmm = control_config(control)->vm.vmm;
    plan->accel = control_config(control)->vm.accel;
    /* They were added in the order of the request's. */
    json_object_foreach(json_object_get(vm->facts, "volumes"), id, taken)
        if (count < plan->volume_count)
            text_copy(plan->volumes[count++].id, sizeof(plan->volumes[0].id), slice_of(id));
    return 0;
}
