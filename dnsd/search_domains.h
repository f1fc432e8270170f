/* Keeps the host's search list from taking a guest to a name that its policy would not allow. */
#pragma once

#include "dnsd/dnsd.h"

#define SEARCH_DOMAINS_ALL UINT32_MAX

/*
 * Returns a bit for each domain under which the name may be tried. `decision` is the sandbox's on
 * the name. A name that only a wildcard allows gets none, and nor does one of the Kubernetes
 * cluster's. Any other gets those that do not lead to a name that the policy or a ceiling denies.
 */
uint32_t search_domains_for(const struct dns_guest *guest, const struct hostname *name,
                            const struct decision *decision);
