/* Addresses for proxyd and pkgcache, from the same cache that guests are answered from. */
#pragma once

#include "dnsd/dnsd.h"

void worker_query_resolve(struct dnsd *dnsd, struct channel *requester,
                          const struct resolve_message *query);
