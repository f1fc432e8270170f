/* Starting the programs of the microVM launcher: keepers, and the image builder. */
#pragma once

#include "supervisor/supervisor.h"

/* Borrows the link and MESSAGE_LINK_ENSURE's descriptors. The keeper outlives the supervisor. */
MUST_CHECK int launcher_start_keeper(struct supervisor *supervisor,
                                     const struct link_message *request, int link,
                                     const int given[2], struct error *error);

/* Borrows the descriptors of MESSAGE_RESCUE_START. After a failure, control's channel just ends. */
void launcher_start_rescue(struct supervisor *supervisor, const struct link_message *request,
                           const int given[2]);

/* Copies the names that a sandbox's addresses stand for, which its clones will hold too. */
void launcher_save_ledger(struct supervisor *supervisor, const char *id, int file);

/* Returns a channel to it. */
MUST_CHECK int launcher_connect_keeper(struct supervisor *supervisor, const char *id);

/* Borrows the descriptors of MESSAGE_IMAGE_BUILD. control gets MESSAGE_IMAGE_BUILT when it ends. */
void launcher_build_image(struct supervisor *supervisor, const struct image_message *request,
                          const int given[3]);
void launcher_cancel_build(struct supervisor *supervisor);

/* Returns false if the process was not the builder. */
bool launcher_note_exit(struct supervisor *supervisor, pid_t pid, int wait_status);
