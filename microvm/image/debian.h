/* Builds an image's files from Debian's packages, by running bootstrap.sh. */
#pragma once

#include "lib/config/config.h"
#include "lib/formats/json.h"

/*
 * Creates IMAGE_STORE_TREE, writes the kernel's files to IMAGE_STORE_OUTPUT, and adds to
 * `manifest`.
 */
MUST_CHECK int debian_install(const struct config *config, json_t *manifest, struct error *error);

/* Where debian_install() unpacks package managers that the image does not have. */
#define DEBIAN_CLIENTS "clients"
