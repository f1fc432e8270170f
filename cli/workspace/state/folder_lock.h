/* Finds or creates a folder's state directory, and locks it against other commands. */
#pragma once

#include "cli/workspace/base/folder.h"

/*
 * Opens the state directory of an open folder, and waits for its lock, which folder_release()
 * drops. If there is no state directory and `creates` is false, fails with -ENOENT.
 */
MUST_CHECK int folder_lock(struct host_folder *folder, bool creates, struct error *error);
