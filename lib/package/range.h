/*
 * Sets of versions, written as any of the ecosystems' users would: ">=1.2, <2", "^1.2 || 3.x",
 * "~=1.4", "==1.2.*", "<< 2", "1.0 - 2.0", "[1.0,2.0)". Only the order counts, so "<2" holds the
 * pre-releases of 2 as well. An empty range holds everything.
 */
#pragma once

#include "lib/base/error.h"
#include "lib/package/ecosystem.h"

MUST_CHECK int version_range_check(enum ecosystem ecosystem, struct slice range,
                                   struct error *error);

bool version_range_holds(enum ecosystem ecosystem, struct slice range, struct slice version);
