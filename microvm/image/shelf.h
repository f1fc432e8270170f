/* The directory of images. Work is done in SHELF_WORK below it, which is the working directory. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/json.h"

/* A gateway runs one builder at a time, so whatever is found here is left from a killed one. */
#define SHELF_WORK ".building"
/* In it: what becomes the image's directory, and what becomes its root file system. */
#define SHELF_OUTPUT "image"
#define SHELF_TREE "root"

/* Completes the output from the tree and the manifest, and gives it the name. */
MUST_CHECK int shelf_put(const char *name, json_t *manifest, struct error *error);
MUST_CHECK int shelf_remove(const char *name, struct error *error);

/* Removes the images that have no name, unless their digests are keys of `needed`. */
void shelf_tidy(const json_t *needed);
