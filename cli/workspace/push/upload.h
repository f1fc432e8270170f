/* Lending a folder to a sandbox: its files, less what git ignores, and its repositories. */
#pragma once

#include "cli/workspace/git/selection.h"
#include "cli/workspace/state/session.h"

struct workspace_upload {
    struct workspace_session session;
    struct file_selection selection;
    json_t *git_trees; /* see git/export.h */
};

#define UPLOAD_NONE ((struct workspace_upload){.session = SESSION_NONE})

/* All that needs no sandbox. It adds to `size`. The folder stays locked until the loan is released.
 */
MUST_CHECK int upload_prepare(struct workspace_upload *upload, struct invocation *invocation,
                              const char *folder, const char *guest_path,
                              struct transfer_size *size, struct error *error);

MUST_CHECK int upload_send(struct workspace_upload *upload, const json_t *sandbox,
                           struct error *error);

/* Takes the guest's files as they are now for the baseline, with any that were copied in meanwhile.
 */
MUST_CHECK int upload_save_baseline(struct workspace_upload *upload, uint64_t *fingerprint,
                                    struct error *error);

void upload_release(struct workspace_upload *upload);

/* Gives a session the record of the host's repository at that path, and adds to `git_trees`. */
MUST_CHECK int upload_add_repository(struct workspace_session *session, const char *path,
                                     json_t *git_trees, struct error *error);
