/* Resolves names for proxyd and pkgcache, from the same cache that answers the guests. */
#pragma once

#include "dnsd/dnsd.h"

/* Sends MESSAGE_RESOLVED, at once or later. Ignores a name that is not valid. */
void worker_query_resolve(struct dnsd *dnsd, struct channel *requester,
                          const struct resolve_message *query);
