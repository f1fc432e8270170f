#include "control/resources/capacity.h"

#include "control/resources/disk_quota.h"
#include "control/vm/work.h"
#include "lib/formats/units.h"
#include "lib/storage/space.h"

/* With less free space than this, a new sandbox could write almost nothing. */
#define AVAILABLE_MIN (16 * MIB)

static bool belongs_to(const struct sandbox *sandbox, const char *tenant)
{
    return !sandbox_is_spare(sandbox) &&
           (!tenant || slice_is_nocase(slice_of(tenant), sandbox->link.identity.tenant));
}

static bool is_kept_for_work(const struct sandbox *sandbox)
{
    return vm_tracks_work(sandbox->vm) && sandbox->state == SANDBOX_RUNNING &&
           vm_has_stopped(sandbox->vm) && work_get_state(&sandbox->vm->work) != WORK_NONE;
}

/* Checks one tenant's quota, or for NULL the gateway's. A stopped sandbox uses no memory. */
static int check_quota(struct sandbox_registry *registry, const struct sandbox_spec *spec,
                       const char *tenant, const struct quota *quota, struct error *error)
{
    const char *whose = tenant ? "tenant" : "gateway";
    uint64_t count = 0, memory = spec->launch.memory;

    SANDBOXES_EACH(link, registry) {
        const struct sandbox *each = sandbox_of(link);
        if (!belongs_to(each, tenant))
            continue;
        count++;
        memory += each->vm && !vm_has_stopped(each->vm) ? each->vm->spec.memory : 0;
    }
    if (count >= quota->sandboxes || registry->by_id.count >= SANDBOXES_MAX)
        return FAIL(error, -ENOSPC,
                    "the %s has %ju sandboxes, which is its limit (limits.sandboxes)", whose,
                    (uintmax_t)count);
    if (spec->link.kind != LINK_VM)
        return 0;
    if (memory > quota->memory)
        return FAIL(error, -ENOMEM,
                    "the %s's sandboxes would have %s of memory, above its limit of %s "
                    "(limits.memory)",
                    whose, units_format_size(memory).text, units_format_size(quota->memory).text);
    return disk_quota_check_one(registry, tenant, quota, spec->launch.disk, error) < 0 ? -ENOSPC
                                                                                       : 0;
}

static bool is_disk_full(const struct sandbox_registry *registry, const struct sandbox_spec *spec)
{
    return spec->link.kind == LINK_VM &&
           space_measure(registry->process->worker.home).available < AVAILABLE_MIN;
}

/*
 * Fails with -ENOSPC if removing a stopped sandbox would help. `whose` is then the tenant that the
 * sandbox must belong to, or NULL if any sandbox would do.
 */
static int check_room(struct sandbox_registry *registry, const struct sandbox_spec *spec,
                      const char **whose, struct error *error)
{
    const struct config *config = control_config(registry->process);
    const struct tenant *tenant = config_find_tenant(config, spec->link.identity.tenant);
    int status = tenant ? check_quota(registry, spec, tenant->name, &tenant->quota, error) : 0;

    *whose = status < 0 ? tenant->name : NULL;
    if (status == 0)
        status = check_quota(registry, spec, NULL, &config->quota, error);
    if (is_disk_full(registry, spec))
        return FAIL_REASON(error, -ENOSPC, REASON_DISK_FULL,
                           "the gateway's disk is full, but for the log's reserve");
    return status;
}

static void list_kept(const struct sandbox_registry *registry, const char *tenant,
                      struct buffer *names)
{
    size_t count = 0;

    SANDBOXES_EACH(link, registry) {
        const struct sandbox *each = sandbox_of(link);
        if (belongs_to(each, tenant) && is_kept_for_work(each) && count++ < CAPACITY_NAMES_MAX)
            buffer_format(names, "%s%s", count > 1 ? ", " : "", each->link.identity.name);
    }
    if (count > CAPACITY_NAMES_MAX)
        buffer_format(names, " and %zu more", count - CAPACITY_NAMES_MAX);
}

int capacity_check(struct sandbox_registry *registry, const struct sandbox_spec *spec,
                   const char *viewer, struct buffer *kept, struct error *error)
{
    const char *whose;
    const int status = check_room(registry, spec, &whose, error);

    if (status == -ENOSPC)
        list_kept(registry, viewer[0] ? viewer : whose, kept);
    return status < 0 ? -EDQUOT : 0;
}

static bool shares_volume(const struct launch_spec *a, const struct launch_spec *b)
{
    for (size_t i = 0; i < a->volume_count; i++)
        for (size_t j = 0; j < b->volume_count; j++)
            if (strcmp(a->volumes[i].name, b->volumes[j].name) == 0)
                return true;
    return false;
}

struct sandbox *capacity_find_evictable(struct sandbox_registry *registry,
                                        const struct sandbox_spec *spec)
{
    const struct identity *wanted = &spec->link.identity;
    struct sandbox *oldest = NULL;

    SANDBOXES_EACH(link, registry) {
        struct sandbox *each = sandbox_of(link);
        if (!vm_is_evictable(each->vm) || strcmp(each->link.identity.tenant, wanted->tenant) != 0)
            continue;
        if (strcmp(each->link.identity.name, wanted->name) == 0 ||
            shares_volume(&spec->launch, &each->vm->spec))
            return each;
        if (!oldest)
            oldest = each;
    }

    const char *whose;
    return oldest && check_room(registry, spec, &whose, &(struct error){0}) == -ENOSPC ? oldest
                                                                                       : NULL;
}
