/* Making an image's root from another's, by running apt and a script in a sandbox. */
#pragma once

#include "cli/base/options.h"

/* Writes it to `archive` as a tar file. `base` is the image's name. */
MUST_CHECK int derive_image_root(struct invocation *invocation, const char *base, int archive,
                                 struct error *error);
