/*
 * Version ranges, in the syntax of any ecosystem: ">=1.2, <2", "^1.2 || 3.x", "~=1.4", "==1.2.*",
 * "<< 2", "1.0 - 2.0", "[1.0,2.0)". Only the version order matters, so "<2" includes the
 * pre-releases of 2. An empty range includes every version.
 */
#pragma once

#include "lib/base/error.h"
#include "lib/package/ecosystem.h"

MUST_CHECK int version_range_check(enum ecosystem ecosystem, struct slice range,
                                   struct error *error);

/* The range must have passed version_range_check(). */
bool version_range_contains(enum ecosystem ecosystem, struct slice range, struct slice version);
