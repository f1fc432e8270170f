#pragma once

#include "lib/package/client/client.h"

lockfile_function nuget_read_packages_lock;
