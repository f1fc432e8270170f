/*
 * The directory of images. These functions run with IMAGE_STORE_WORK, inside it, as the working
 * directory.
 */
#pragma once

#include "lib/base/error.h"
#include "lib/formats/json.h"

/* A gateway runs one builder at a time, so anything found here was left by a killed builder. */
#define IMAGE_STORE_WORK ".building"
/* In the work directory: the new image's directory, and the tree for its root file system. */
#define IMAGE_STORE_OUTPUT "image"
#define IMAGE_STORE_TREE "root"

/*
 * Writes the root file system and the manifest, and then atomically installs the image as `name`.
 */
MUST_CHECK int image_store_install(const char *name, json_t *manifest, struct error *error);
MUST_CHECK int image_store_remove(const char *name, struct error *error);

/* Removes replaced and deleted images, except those whose digests are keys of `needed`. */
void image_store_prune(const json_t *needed);
