/* Builds one image. */
#pragma once

#include "lib/config/config.h"

/*
 * Works in the current directory, which is that of all images, and reports progress on stdout.
 * The image gets its name only once it is whole and on the disk, and replaces an earlier one.
 */
MUST_CHECK int image_build(const struct config *config, const char *name, struct error *error);
