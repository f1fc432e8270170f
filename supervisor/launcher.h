/* Starting the programs of the microVM launcher: keepers, and the image builder. */
#pragma once

#include "supervisor/supervisor.h"

/* Borrows the tap. The keeper outlives the supervisor. */
MUST_CHECK int launcher_start_keeper(struct supervisor *supervisor,
                                     const struct link_message *request, int tap,
                                     struct error *error);

/* Returns a channel to it. */
MUST_CHECK int launcher_connect_keeper(struct supervisor *supervisor, const char *id);

/* The builder writes its progress to `output`. control gets MESSAGE_IMAGE_BUILT when it ends. */
void launcher_build_image(struct supervisor *supervisor, const struct image_message *request,
                          int output);
void launcher_cancel_build(struct supervisor *supervisor);

/* Returns false if the process was not the builder. */
bool launcher_note_exit(struct supervisor *supervisor, pid_t pid, int wait_status);
