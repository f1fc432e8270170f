#include "control/resources/capacity.h"

#include "control/resources/disk_quota.h"
#include "control/vm/work.h"
#include "lib/base/space.h"
#include "lib/base/units.h"

/* With less than this available, a new sandbox could write next to nothing. */
#define AVAILABLE_MIN (16 * MIB)

enum {
    NAMES_SHOWN_MAX = 10
};

static bool belongs_to(const struct sandbox *sandbox, const char *tenant)
{
    return !sandbox->is_spare &&
           (!tenant || slice_is_nocase(slice_of(tenant), sandbox->link.identity.tenant));
}

static bool is_kept_for_work(const struct sandbox *sandbox)
{
    return work_is_tracked(sandbox->vm) && sandbox->state == SANDBOX_RUNNING &&
           sandbox->vm->report.state == VM_ENDED;
}

/* For one tenant, or with NULL for the gateway. A stopped sandbox has given its memory back. */
static int check_quota(struct control *control, const struct sandbox_spec *spec, const char *tenant,
                       const struct quota *quota, struct error *error)
{
    const char *whose = tenant ? "tenant" : "gateway";
    uint64_t count = 0, memory = spec->plan.memory;

    SANDBOXES_EACH(link, control) {
        const struct sandbox *each = sandbox_of(link);
        if (!belongs_to(each, tenant))
            continue;
        count++;
        memory += each->vm && each->vm->report.state != VM_ENDED ? each->vm->plan.memory : 0;
    }
    if (count >= quota->sandboxes || control->by_id.count >= SANDBOXES_MAX)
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
    return disk_quota_check_one(control, tenant, quota, spec->plan.disk, error) < 0 ? -ENOSPC : 0;
}

static bool is_disk_full(const struct control *control, const struct sandbox_spec *spec)
{
    return spec->link.kind == LINK_VM &&
           space_measure(control->worker.home).available < AVAILABLE_MIN;
}

/*
 * Fails with -ENOSPC where removing a stopped sandbox would help. `whose` is then the tenant whose
 * sandbox that would have to be, or NULL for anyone's.
 */
static int check_room(struct control *control, const struct sandbox_spec *spec, const char **whose,
                      struct error *error)
{
    const struct config *config = control_config(control);
    const struct tenant *tenant = config_find_tenant(config, spec->link.identity.tenant);
    int status = tenant ? check_quota(control, spec, tenant->name, &tenant->quota, error) : 0;

    *whose = status < 0 ? tenant->name : NULL;
    if (status == 0)
        status = check_quota(control, spec, NULL, &config->quota, error);
    if (is_disk_full(control, spec))
        return FAIL(error, -ENOSPC, "the gateway's disk is full, but for the log's reserve");
    return status;
}

static void list_kept(const struct control *control, const char *tenant, struct buffer *names)
{
    size_t count = 0;

    SANDBOXES_EACH(link, control) {
        const struct sandbox *each = sandbox_of(link);
        if (belongs_to(each, tenant) && is_kept_for_work(each) &&
            work_state_of(each->vm) != WORK_NONE && count++ < NAMES_SHOWN_MAX)
            buffer_format(names, "%s%s", count > 1 ? ", " : "", each->link.identity.name);
    }
    if (count > NAMES_SHOWN_MAX)
        buffer_format(names, " and %zu more", count - NAMES_SHOWN_MAX);
}

bool capacity_has_room(struct api_call *call, const struct sandbox_spec *spec)
{
    char storage[NAMES_SHOWN_MAX * (SANDBOX_NAME_MAX + 2) + 64];
    struct buffer names = BUFFER_IN(storage);
    const char *whose;
    struct error error;
    const int status = check_room(call->control, spec, &whose, &error);
    const enum api_problem problem =
        is_disk_full(call->control, spec) ? PROBLEM_DISK_FULL : PROBLEM_AT_CAPACITY;

    if (status == -ENOSPC)
        list_kept(call->control, call->caller.tenant[0] ? call->caller.tenant : whose, &names);
    if (buffer_size(&names) > 0)
        call_fail(call, problem,
                  "%s; these are kept for their work: %s; pull each with 'postern workspace pull "
                  "NAME' and remove it, or discard it with 'postern rm --force NAME'",
                  error.text, buffer_text(&names));
    else if (status < 0)
        call_fail(call, problem, "%s", error.text);
    return status == 0;
}

static bool shares_volume(const json_t *request, const json_t *other)
{
    const json_t *wanted, *held;
    size_t i, j;

    json_array_foreach(json_object_get(request, "volumes"), i, wanted)
        json_array_foreach(json_object_get(other, "volumes"), j, held)
            if (strcmp(json_text(wanted, "name"), json_text(held, "name")) == 0)
                return true;
    return false;
}

struct sandbox *capacity_find_evictable(const struct api_call *call,
                                        const struct sandbox_spec *spec)
{
    const struct identity *wanted = &spec->link.identity;
    struct sandbox *oldest = NULL;

    SANDBOXES_EACH(link, call->control) {
        struct sandbox *each = sandbox_of(link);
        if (!work_is_evictable(each) || strcmp(each->link.identity.tenant, wanted->tenant) != 0)
            continue;
        if (strcmp(each->link.identity.name, wanted->name) == 0 ||
            shares_volume(call->body, vm_request(each->vm)))
            return each;
        if (!oldest)
            oldest = each;
    }

    const char *whose;
    return oldest && check_room(call->control, spec, &whose, &(struct error){0}) == -ENOSPC ? oldest
                                                                                            : NULL;
}
