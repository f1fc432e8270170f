#include "proxyd/core/downstream.h"

void downstream_keep_grant(struct downstream *client, const struct authority *target,
                           uint8_t layers)
{
    if (!client->grant)
        client->grant = malloc(sizeof(*client->grant));
    if (client->grant)
        *client->grant = (struct approval_grant){*target, layers};
}

uint8_t downstream_find_grant(const struct downstream *client, const struct authority *target)
{
    const struct approval_grant *grant = client->grant;

    if (!grant || grant->target.port != target->port ||
        !authority_same_host(&grant->target, target))
        return 0;
    return grant->layers;
}
