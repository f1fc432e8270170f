/*
 * Uploads the store's entries to the bucket, a few at a time. The store records which entries have
 * been uploaded, so an outage or a restart loses none, and a gateway that joins a fleet uploads its
 * whole cache.
 */
#pragma once

#include "pkgcache/pkgcache.h"

void outbox_init(struct pkgcache *cache);
