/*
 * Sending the store's entries to the bucket, a few at a time. The store knows which are still to
 * go, so an outage or a restart loses none, and a cache that joins a fleet brings all that it has.
 */
#pragma once

#include "pkgcache/pkgcache.h"

void outbox_init(struct pkgcache *cache);
