#include "control/resources/disk_quota.h"

#include "lib/formats/units.h"

static bool belongs_to(const char *owner, const char *tenant)
{
    return !tenant || slice_is_nocase(slice_of(tenant), owner);
}

static uint64_t measure_volumes(const struct launch_spec *spec)
{
    uint64_t used = 0;

    for (size_t i = 0; i < spec->volume_count; i++)
        if (spec->volumes[i].id[0]) /* a damaged row in the database gives none */
            used += storage_measure(STORAGE_VOLUME, spec->volumes[i].id);
    return used;
}

/* Leaves out the space that the volumes already use, because count_storage() counts that. */
static uint64_t count_vm(const struct vm *vm)
{
    const uint64_t volumes_max = vm_has_stopped(vm) ? 0 : vm->spec.volumes_max;

    return vm->spec.disk + volumes_max - MIN(measure_volumes(&vm->spec), volumes_max);
}

static uint64_t count_storage(struct sandbox_registry *registry, enum storage_kind kind,
                              const char *tenant)
{
    CLEANUP(json_release) json_t *all = db_storage_list(registry->db, kind, NULL);
    const json_t *each;
    uint64_t used = 0;
    size_t i;

    json_array_foreach(all, i, each)
        if (belongs_to(json_text(each, "tenant"), tenant))
            used += storage_measure(kind, json_text(each, "id"));
    return used;
}

/* Returns 0 for an unlimited quota, which avoids looking at every file. */
static uint64_t count_used(struct sandbox_registry *registry, const char *tenant,
                           const struct quota *quota)
{
    if (quota->disk == UINT64_MAX)
        return 0;

    uint64_t used = count_storage(registry, STORAGE_SNAPSHOT, tenant) +
                    count_storage(registry, STORAGE_VOLUME, tenant);
    SANDBOXES_EACH(link, registry) {
        const struct sandbox *each = sandbox_of(link);
        if (each->vm && !sandbox_is_spare(each) && belongs_to(each->link.identity.tenant, tenant))
            used += count_vm(each->vm);
    }
    return used;
}

int disk_quota_check_one(struct sandbox_registry *registry, const char *tenant,
                         const struct quota *quota, uint64_t size, struct error *error)
{
    const uint64_t total = count_used(registry, tenant, quota) + size;

    if (total <= quota->disk)
        return 0;
    return FAIL(error, -EDQUOT,
                "the %s's sandboxes, volumes and snapshots would have %s of disk, above its limit "
                "of %s (limits.disk)",
                tenant ? "tenant" : "gateway", units_format_size(total).text,
                units_format_size(quota->disk).text);
}

int disk_quota_check(struct sandbox_registry *registry, const char *tenant_name, uint64_t size,
                     struct error *error)
{
    const struct config *config = control_config(registry->process);
    const struct tenant *tenant = config_find_tenant(config, tenant_name);

    if (tenant && disk_quota_check_one(registry, tenant->name, &tenant->quota, size, error) < 0)
        return -EDQUOT;
    return disk_quota_check_one(registry, NULL, &config->quota, size, error);
}

static uint64_t room_after(struct sandbox_registry *registry, const char *tenant,
                           const struct quota *quota, uint64_t size)
{
    return quota->disk - MIN(count_used(registry, tenant, quota) + size, quota->disk);
}

void disk_quota_assign_to_volumes(struct sandbox_registry *registry, struct sandbox_spec *spec)
{
    const struct config *config = control_config(registry->process);
    const struct tenant *tenant = config_find_tenant(config, spec->link.identity.tenant);
    struct launch_spec *launch = &spec->launch;
    uint64_t growth = room_after(registry, NULL, &config->quota, launch->disk), sizes = 0;

    if (tenant)
        growth = MIN(growth, room_after(registry, tenant->name, &tenant->quota, launch->disk));
    for (size_t i = 0; i < launch->volume_count; i++)
        sizes += launch->volumes[i].size;
    launch->volume_growth_max = MIN(growth, sizes);
    launch->volumes_max = MIN(measure_volumes(launch) + launch->volume_growth_max, sizes);
}
