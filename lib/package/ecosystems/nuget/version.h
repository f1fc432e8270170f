/* NuGet's versions are those of Semantic Versioning, but have up to four numbers, and no case. */
#pragma once

#include "lib/package/ecosystem.h"

struct nuget_version {
    char text[PACKAGE_VERSION_MAX];
};

version_order nuget_compare;

/*
 * Returns the spelling that a feed's URLs use: "1.02.0.0-RC+7" becomes "1.2.0-rc". The result is
 * empty if `text` is not a version.
 */
struct nuget_version nuget_normalise_version(struct slice text);
