#include "control/resources/disk_quota.h"

#include "control/storage/storage.h"
#include "control/vm/vm.h"
#include "lib/base/units.h"

static bool belongs_to(const char *owner, const char *tenant)
{
    return !tenant || slice_is_nocase(slice_of(tenant), owner);
}

static uint64_t measure_volumes(const json_t *launch)
{
    const char *id;
    json_t *taken;
    uint64_t used = 0;

    json_object_foreach(json_object_get(launch, "volumes"), id, taken)
        used += storage_measure(STORAGE_VOLUME, id);
    return used;
}

/* Less what its volumes hold already, since those are counted by themselves. */
static uint64_t count_sandbox(const struct vm *vm)
{
    const uint64_t volumes_max =
        vm->report.state == VM_ENDED ? 0 : json_count(vm->facts, "volumes_max");

    return vm->plan.disk + volumes_max - MIN(measure_volumes(vm->facts), volumes_max);
}

static uint64_t count_keepsakes(struct control *control, enum storage_kind kind, const char *tenant)
{
    CLEANUP(json_release) json_t *all = storage_list(control, kind, NULL);
    const json_t *each;
    uint64_t used = 0;
    size_t i;

    json_array_foreach(all, i, each)
        if (belongs_to(json_text(each, "tenant"), tenant))
            used += storage_measure(kind, json_text(each, "id"));
    return used;
}

/* 0 where there is no limit, which saves looking at every file. */
static uint64_t count(struct control *control, const char *tenant, const struct quota *quota)
{
    if (quota->disk == UINT64_MAX)
        return 0;

    uint64_t used = count_keepsakes(control, STORAGE_SNAPSHOT, tenant) +
                    count_keepsakes(control, STORAGE_VOLUME, tenant);
    SANDBOXES_EACH(link, control) {
        const struct sandbox *each = sandbox_of(link);
        if (each->vm && !each->is_spare && belongs_to(each->link.identity.tenant, tenant))
            used += count_sandbox(each->vm);
    }
    return used;
}

int disk_quota_check_one(struct control *control, const char *tenant, const struct quota *quota,
                         uint64_t size, struct error *error)
{
    const uint64_t total = count(control, tenant, quota) + size;

    if (total <= quota->disk)
        return 0;
    return FAIL(error, -EDQUOT,
                "the %s's sandboxes, volumes and snapshots would have %s of disk, above its limit "
                "of %s (limits.disk)",
                tenant ? "tenant" : "gateway", units_format_size(total).text,
                units_format_size(quota->disk).text);
}

int disk_quota_check(struct control *control, const char *tenant_name, uint64_t size,
                     struct error *error)
{
    const struct config *config = control_config(control);
    const struct tenant *tenant = config_find_tenant(config, tenant_name);

    if (tenant && disk_quota_check_one(control, tenant->name, &tenant->quota, size, error) < 0)
        return -EDQUOT;
    return disk_quota_check_one(control, NULL, &config->quota, size, error);
}

static uint64_t room_after(struct control *control, const char *tenant, const struct quota *quota,
                           uint64_t size)
{
    return quota->disk - MIN(count(control, tenant, quota) + size, quota->disk);
}

void disk_quota_allot_to_volumes(struct control *control, struct sandbox_spec *spec)
{
    const struct config *config = control_config(control);
    const struct tenant *tenant = config_find_tenant(config, spec->link.identity.tenant);
    struct plan *plan = &spec->plan;
    uint64_t growth = room_after(control, NULL, &config->quota, plan->disk), sizes = 0;

    if (tenant)
        growth = MIN(growth, room_after(control, tenant->name, &tenant->quota, plan->disk));
    for (size_t i = 0; i < plan->volume_count; i++)
        sizes += plan->volumes[i].size;
    plan->volume_growth_max = MIN(growth, sizes);

    const uint64_t most = MIN(measure_volumes(spec->launch) + plan->volume_growth_max, sizes);
    json_object_set_new(spec->launch, "volumes_max", json_integer((json_int_t)most));
}
