/* Which of a folder's files are lent: all that git does not ignore, also where it has no
 * repository. */
#pragma once

#include "cli/api/transfer.h"
#include "cli/workspace/base/folder.h"

struct file_selection {
    struct buffer paths;  /* with a NUL after each */
    json_t *repositories; /* the set of the paths of those whose history is lent too */
    struct transfer_size *size;
};

/* Adds what it chooses to `size`. */
MUST_CHECK int selection_make(struct file_selection *selection, const struct host_folder *folder,
                              struct transfer_size *size, struct error *error);
void selection_release(struct file_selection *selection);

/* Of the candidates, which need not exist, adds those that the folder's rules ignore to a set. */
MUST_CHECK int selection_find_ignored(const struct host_folder *folder, struct slice candidates,
                                      json_t *ignored, struct error *error);
