/* Addresses for proxyd and pkgcache, from the same cache that guests are answered from. */
#pragma once

#include "dnsd/dnsd.h"

void service_resolve(struct dnsd *dnsd, struct channel *asker,
                     const struct resolve_message *question);
