/* Lists the packages that are installed in a root file system, from dpkg's or apk's database. */
#pragma once

#include "lib/formats/json.h"

/* Returns a new array of {type, name, version, architecture}. */
json_t *package_list_read(int root);
