/*
 * Derives an image's root file system from another image, by running apt and a script in a sandbox.
 */
#pragma once

#include "cli/base/options.h"

/*
 * Writes the new root to the descriptor `archive` as a tar file. `base` names the starting image.
 */
MUST_CHECK int derive_image_root(struct invocation *invocation, const char *base, int archive,
                                 struct error *error);
