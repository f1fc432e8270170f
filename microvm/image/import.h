/* Builds an image's files from an uploaded archive, with the kernel of the default image. */
#pragma once

#include "lib/base/error.h"
#include "lib/formats/json.h"

/*
 * Unpacks the socket on stdin into IMAGE_STORE_TREE, links the kernel's files into
 * IMAGE_STORE_OUTPUT, and adds to `manifest`.
 */
MUST_CHECK int import_archive(json_t *manifest, struct error *error);
