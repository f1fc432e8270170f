/* Making an image's files from Debian's packages. */
#pragma once

#include "lib/base/json.h"
#include "lib/config/config.h"

/* Makes SHELF_TREE, and the kernel's files in SHELF_OUTPUT. Adds to the manifest. */
MUST_CHECK int debian_install(const struct config *config, json_t *manifest, struct error *error);
