#include "control/sandbox/sandbox.h"

struct sandbox *sandbox_find_named(struct sandbox_registry *registry, const char *name,
                                   const char *tenant)
{
    SANDBOXES_EACH(link, registry) {
        const struct identity *identity = &sandbox_of(link)->link.identity;
        if (strcmp(identity->name, name) == 0 && strcmp(identity->tenant, tenant) == 0)
            return sandbox_of(link);
    }
    return NULL;
}

struct sandbox *sandbox_find(struct sandbox_registry *registry, const char *name,
                             const char *tenant, bool *ambiguous)
{
    struct table_entry *entry = table_find(&registry->by_id, slice_of(name));
    struct sandbox *found = entry ? CONTAINER_OF(entry, struct sandbox, by_id) : NULL;

    *ambiguous = false;
    if (found && sandbox_is_spare(found))
        return NULL;
    if (found)
        return !tenant[0] || strcmp(found->link.identity.tenant, tenant) == 0 ? found : NULL;
    if (tenant[0])
        return sandbox_find_named(registry, name, tenant);
    SANDBOXES_EACH(link, registry) {
        if (strcmp(sandbox_of(link)->link.identity.name, name) != 0)
            continue;
        *ambiguous = found != NULL;
        found = sandbox_of(link);
    }
    return found;
}

struct sandbox *sandbox_find_handle(struct sandbox_registry *registry, struct handle handle)
{
    struct sandbox *sandbox = handle.slot <= SANDBOXES_MAX ? registry->slots[handle.slot] : NULL;
    return sandbox && handle_equal(sandbox->link.handle, handle) ? sandbox : NULL;
}

void sandbox_find_layers(const struct sandbox *sandbox,
                         const struct cached_policy *layers[LAYER_COUNT])
{
    const char *tenant = sandbox->link.identity.tenant;

    layers[LAYER_OWN] = sandbox->policy;
    layers[LAYER_SITE_CEILING] = ceilings_find(sandbox->registry->ceilings, "");
    layers[LAYER_TENANT_CEILING] =
        tenant[0] ? ceilings_find(sandbox->registry->ceilings, tenant) : NULL;
}
