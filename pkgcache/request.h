/* One request from proxyd for a registry's file. */
#pragma once

#include "pkgcache/pkgcache.h"

void request_begin(struct pkgcache *cache, struct channel *asker,
                   const struct package_ask_message *ask);
