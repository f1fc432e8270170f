/* The guest images, which control only reads. */
#pragma once

#include "control/control.h"

/* One of an image's JSON files, by the name of its directory. NULL if there is none. */
json_t *images_read(struct control *control, const char *directory, const char *file);

/* Finds the directory of the image that has this digest, and once had this name. */
bool images_locate(struct control *control, const char *name, const char *digest, char *directory,
                   size_t size);

/* The digests that sandboxes and snapshots depend on. */
json_t *images_list_needed(struct control *control);
