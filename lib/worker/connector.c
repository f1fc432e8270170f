#include "lib/worker/connector.h"

void connector_resolve(struct resolver *resolver, const struct authority *host,
                       const struct identity *identity, struct resolver_wait *wait)
{
    if (host->name.length == 0) {
        wait->handler(wait->owner, &(struct resolution){.count = 1, .addresses = {host->address}});
        return;
    }

    const struct resolution *cached = resolver_resolve(resolver, &host->name, identity, wait);
    if (cached)
        wait->handler(wait->owner, cached);
}

bool connector_vet_addresses(const struct resolution *found, bool via_proxy,
                             connector_address_check *is_allowed, void *owner,
                             struct resolution *allowed)
{
    allowed->reason = found->reason;
    allowed->count = 0;
    for (size_t i = 0; i < found->count; i++)
        if (is_allowed(owner, &found->addresses[i]))
            allowed->addresses[allowed->count++] = found->addresses[i];
    return allowed->count == found->count || (allowed->count > 0 && !via_proxy);
}
