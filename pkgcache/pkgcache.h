/* The package cache's process. */
#pragma once

#include "lib/worker/roster.h"

struct pkgcache {
    struct worker worker;
    struct roster roster;
};
