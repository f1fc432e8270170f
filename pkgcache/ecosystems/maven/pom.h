/* Reads a POM's licences and its parent. */
#pragma once

#include "lib/package/license/license.h"
#include "pkgcache/index/catalog.h"

/*
 * Writes two lines: the licences as an SPDX expression, and the path of the parent's POM. Each is
 * empty if the POM has none, or is malformed.
 */
transform_function maven_summarise_pom;
