/*
 * The first upload of a folder to a sandbox: its repositories, and the files that git does not
 * ignore. Call upload_prepare(), upload_send() and upload_save_baseline(), in that order.
 */
#pragma once

#include "cli/workspace/git/selection.h"
#include "cli/workspace/state/session.h"

struct workspace_upload {
    struct workspace_session session;
    struct file_selection selection;
    json_t *git_trees; /* see git/export.h */
};

#define UPLOAD_NONE ((struct workspace_upload){.session = SESSION_NONE})

/*
 * Selects the files, and adds them to `size`. This step needs no sandbox. The folder stays locked
 * until upload_release().
 */
MUST_CHECK int upload_prepare(struct workspace_upload *upload, struct invocation *invocation,
                              const char *folder, const char *guest_path,
                              struct transfer_size *size, struct error *error);

MUST_CHECK int upload_send(struct workspace_upload *upload, const json_t *sandbox,
                           struct error *error);

/* Saves the guest's current files as the baseline, including any copied in since upload_send(). */
MUST_CHECK int upload_save_baseline(struct workspace_upload *upload, uint64_t *fingerprint,
                                    struct error *error);

void upload_release(struct workspace_upload *upload);

/*
 * Exports the host repository at `path`: adds its record to the session, and its files to
 * `git_trees`.
 */
MUST_CHECK int upload_add_repository(struct workspace_session *session, const char *path,
                                     json_t *git_trees, struct error *error);
