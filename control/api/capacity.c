#include "control/api/capacity.h"

#include <sys/statfs.h>

#include "control/work.h"
#include "lib/base/units.h"

/* While disks are kept for their work, a new one needs this much room, or its own size if less. */
#define FREE_SPACE_MIN GIB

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

static int check_size(const char *whose, const char *what, uint64_t size, uint64_t limit,
                      struct error *error)
{
    if (size <= limit)
        return 0;
    return FAIL(error, -EDQUOT,
                "the %s's sandboxes would have %s of %s, above its limit of %s (limits.%s)", whose,
                units_format_size(size).text, what, units_format_size(limit).text, what);
}

/* For one tenant, or with NULL for the gateway. A stopped sandbox has given its memory back. */
static int check_quota(const struct control *control, const struct spec *spec, const char *tenant,
                       const struct quota *quota, struct error *error)
{
    const char *whose = tenant ? "tenant" : "gateway";
    uint64_t count = 0, memory = spec->plan.memory, disk = spec->plan.disk;

    SANDBOXES_EACH(link, control) {
        const struct sandbox *each = sandbox_of(link);
        if (!belongs_to(each, tenant))
            continue;
        count++;
        memory += each->vm && each->vm->report.state != VM_ENDED ? each->vm->plan.memory : 0;
        disk += each->vm ? each->vm->plan.disk : 0;
    }
    if (count >= quota->sandboxes || control->by_id.count >= SANDBOXES_MAX)
        return FAIL(error, -ENOSPC,
                    "the %s has %ju sandboxes, which is its limit (limits.sandboxes)", whose,
                    (uintmax_t)count);
    if (spec->link.kind != LINK_VM)
        return 0;
    if (check_size(whose, "memory", memory, quota->memory, error) < 0)
        return -ENOMEM;
    return check_size(whose, "disk", disk, quota->disk, error) < 0 ? -ENOSPC : 0;
}

static int check_free_space(const struct control *control, const struct spec *spec,
                            struct error *error)
{
    bool keeps_disks = false;
    struct statfs facts;

    if (spec->link.kind != LINK_VM)
        return 0;
    SANDBOXES_EACH(link, control)
        keeps_disks |= is_kept_for_work(sandbox_of(link));
    if (!keeps_disks || statfs(".", &facts) < 0)
        return 0;

    const uint64_t left = (uint64_t)facts.f_bavail * (uint64_t)facts.f_frsize;
    return left < MIN(spec->plan.disk, FREE_SPACE_MIN)
               ? FAIL(error, -ENOSPC, "the gateway's disk has only %s free",
                      units_format_size(left).text)
               : 0;
}

/*
 * Fails with -ENOSPC where removing a stopped sandbox would help. `whose` is then the tenant whose
 * sandbox that would have to be, or NULL for anyone's.
 */
static int check_room(const struct control *control, const struct spec *spec, const char **whose,
                      struct error *error)
{
    const struct config *config = control_config(control);
    const struct tenant *tenant = config_find_tenant(config, spec->link.identity.tenant);
    int status = tenant ? check_quota(control, spec, tenant->name, &tenant->quota, error) : 0;

    *whose = status < 0 ? tenant->name : NULL;
    if (status == 0)
        status = check_quota(control, spec, NULL, &config->quota, error);
    return status < 0 ? status : check_free_space(control, spec, error);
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

bool capacity_has_room(struct call *call, const struct spec *spec)
{
    char storage[NAMES_SHOWN_MAX * (SANDBOX_NAME_MAX + 2) + 64];
    struct buffer names = BUFFER_IN(storage);
    const char *whose;
    struct error error;
    const int status = check_room(call->control, spec, &whose, &error);

    if (status == -ENOSPC)
        list_kept(call->control, call->caller.tenant[0] ? call->caller.tenant : whose, &names);
    if (buffer_size(&names) > 0)
        call_fail(call, PROBLEM_AT_CAPACITY,
                  "%s; these are kept for their work: %s; pull each with 'postern workspace pull "
                  "NAME' and remove it, or discard it with 'postern rm --force NAME'",
                  error.text, buffer_text(&names));
    else if (status < 0)
        call_fail(call, PROBLEM_AT_CAPACITY, "%s", error.text);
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

struct sandbox *capacity_find_evictable(const struct call *call, const struct spec *spec)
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
    return oldest && check_room(call->control, spec, &whose, &(struct error){""}) == -ENOSPC
               ? oldest
               : NULL;
}
