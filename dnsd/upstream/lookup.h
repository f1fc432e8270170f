/*
 * Looks a name up as the host would: as it is and under each domain of the search list, in the
 * order that `ndots` gives. Each query goes to the resolvers of its zone.
 */
#pragma once

#include "dnsd/upstream/resolvers.h"

struct lookup_question {
    const struct hostname *name;
    uint16_t type;
    uint32_t search_domains; /* a bit for each domain of the list that may be tried */
};

struct lookup_service {
    const struct dns_settings *settings;
    const struct cluster_settings *cluster;
    struct upstream_resolvers general, in_cluster, by_zone[DNS_ZONES_MAX];
};

/* Borrows the settings, whose general resolvers, search list and cluster may change. */
void lookup_service_init(struct lookup_service *service, struct event_base *loop,
                         const struct dns_settings *settings,
                         const struct cluster_settings *cluster);

/* If this succeeds, the handler is called exactly once, later, from the event loop. */
MUST_CHECK int lookup_start(struct lookup_service *service, struct lookup_question question,
                            upstream_handler *handler, void *owner);
