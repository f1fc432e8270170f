/* One request from proxyd for a registry's file. ecosystem.h has the other side of it. */
#pragma once

#include "pkgcache/pkgcache.h"

/* Takes every message whose sender is proxyd. */
void requests_handle(struct pkgcache *cache, struct peer *from, const struct message *message);

/* For a sandbox that is going. */
void requests_cancel_for(struct pkgcache *cache, const struct customer *customer);
