/* Making an image's files from an archive, with the kernel of the default image. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/json.h"

/*
 * Makes SHELF_TREE from the socket on stdin, and the kernel's files in SHELF_OUTPUT. Adds to the
 * manifest.
 */
MUST_CHECK int import_archive(json_t *manifest, struct error *error);
