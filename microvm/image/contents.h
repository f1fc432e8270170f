/* The packages in a root file system, by dpkg's or apk's own list. */
#pragma once

#include "lib/base/json.h"

/* An array of {type, name, version, architecture}. */
json_t *contents_list(int root);
