#include "control/sandbox/quarantine.h"

#include "control/db/quarantines.h"
#include "control/sandbox/pod.h"

/* What identifies a workload across sandboxes. */
struct quarantine_key {
    char name[2 * LABEL_MAX];
    const char *tenant;
    const char *range; /* empty unless the workload is one of the config's sources */
};

struct source_match {
    const struct config *config;
    const char *range;
};

/* The key borrows from the request. */
static struct quarantine_key key_of(const json_t *request)
{
    const json_t *labels = json_object_get(request, "labels");
    struct quarantine_key key = {.tenant = json_text(request, "tenant"),
                                 .range = json_text(request, "source")};

    if (json_text(labels, LABEL_POD_NAME)[0])
        TEXT_FORMAT(key.name, "%s/%s", json_text(labels, LABEL_POD_NAMESPACE),
                    json_text(labels, LABEL_POD_NAME));
    else
        TEXT_COPY(key.name, slice_of(json_text(request, "name")));
    return key;
}

static bool is_configured(const struct config *config, const struct ip_range *range)
{
    for (uint32_t i = 0; i < config->sources.count; i++)
        if (memcmp(&config->sources.all[i].range, range, sizeof(*range)) == 0)
            return true;
    return false;
}

/*
 * A source inherits the quarantine of its own range, or of an overlapping range that left the
 * config.
 */
static bool inherits_quarantine(const void *context, const char *quarantined)
{
    const struct source_match *source = context;
    struct ip_range now, before;

    return ip_range_parse(slice_of(source->range), &now) == 0 &&
           ip_range_parse(slice_of(quarantined), &before) == 0 &&
           (ip_range_contains(&now, &before.first) || ip_range_contains(&before, &now.first)) &&
           (!is_configured(source->config, &before) || strcmp(source->range, quarantined) == 0);
}

/* Returns the id of a row that applies to the workload, or 0. */
static uint64_t find_row(struct sandbox_registry *registry, const struct quarantine_key *key)
{
    const struct source_match source = {control_config(registry->process), key->range};
    const uint64_t row = db_quarantine_find(registry->db, key->tenant, key->name);

    if (row != 0 || !key->range[0])
        return row;
    return db_quarantine_find_source(registry->db, inherits_quarantine, &source);
}

bool quarantine_applies(struct sandbox_registry *registry, const json_t *request)
{
    const struct quarantine_key key = key_of(request);

    return key.name[0] && find_row(registry, &key) != 0;
}

int quarantine_remember(const struct sandbox *sandbox)
{
    CLEANUP(json_release) json_t *request = json_loads(sandbox->settings, 0, NULL);
    const struct quarantine_key key = key_of(request);

    if (sandbox->vm || !key.name[0])
        return request ? 0 : -ENOMEM;
    return db_quarantine_put(sandbox->registry->db, key.tenant, key.name, key.range);
}

/* Two sandboxes can share a row, for example when both belong to one pod. */
static bool is_used_by_another(const struct sandbox *sandbox, uint64_t row)
{
    SANDBOXES_EACH(link, sandbox->registry) {
        const struct sandbox *other = sandbox_of(link);
        if (other == sandbox || other->vm || other->state != SANDBOX_RUNNING ||
            !other->policy->head.quarantined)
            continue;

        CLEANUP(json_release) json_t *request = json_loads(other->settings, 0, NULL);
        const struct quarantine_key key = key_of(request);
        if (find_row(sandbox->registry, &key) == row)
            return true;
    }
    return false;
}

int quarantine_forget(const struct sandbox *sandbox)
{
    CLEANUP(json_release) json_t *request = json_loads(sandbox->settings, 0, NULL);
    const struct quarantine_key key = key_of(request);
    int status = request ? 0 : -ENOMEM;

    while (status == 0 && !sandbox->vm) {
        const uint64_t row = find_row(sandbox->registry, &key);
        if (row == 0 || is_used_by_another(sandbox, row))
            break;
        status = db_quarantine_delete(sandbox->registry->db, row);
    }
    return status;
}
