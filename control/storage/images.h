/* Read-only access to the directory of guest images. The image builder is its only writer. */
#pragma once

#include "control/base/process.h"
#include "lib/formats/json.h"

/* Parses one of an image's JSON files. Returns NULL if the file is missing or invalid. */
json_t *images_read(struct control_process *process, const char *directory, const char *file);

/* Returns the manifest of the image with this name, or NULL. The name may be untrusted. */
json_t *images_read_manifest(struct control_process *process, const char *name);

/* Finds the directory of the image with this digest: under `name`, or else among retired images. */
bool images_locate(struct control_process *process, const char *name, const char *digest,
                   char *directory, size_t size);
