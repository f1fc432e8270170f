/* The URLs of packages in NuGet's feeds. */
#pragma once

#include "lib/package/layout.h"

#define NUGET_PUBLIC_HOST "api.nuget.org"
#define NUGET_SERVICE_INDEX "index.json"

/* Where the gateway's own service index puts packages, below a registry's root. */
#define NUGET_PACKAGES "flatcontainer"

/* The path of a package below a feed's base address. Takes the name and the version twice. */
#define NUGET_PACKAGE_PATH "%s/%s/%s.%s.nupkg"

layout_function nuget_recognise;
