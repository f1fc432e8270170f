/*
 * Selects the files of a folder that go into a sandbox: all that git does not ignore. Ignore rules
 * apply even if the folder is not a repository.
 */
#pragma once

#include "cli/api/transfer.h"
#include "cli/workspace/base/folder.h"

struct file_selection {
    struct buffer paths;  /* NUL-terminated paths */
    json_t *repositories; /* the set of paths of repositories whose history is sent too */
    struct transfer_size *size;
};

/* Adds the selected files to `size`. The caller releases `selection`, even on failure. */
MUST_CHECK int selection_make(struct file_selection *selection, const struct host_folder *folder,
                              struct transfer_size *size, struct error *error);
void selection_release(struct file_selection *selection);

/* Adds each ignored path among `candidates` to the set `ignored`. The paths need not exist. */
MUST_CHECK int selection_find_ignored(const struct host_folder *folder, struct slice candidates,
                                      json_t *ignored, struct error *error);
