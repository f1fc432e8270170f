/* Lending a folder to a sandbox: its files, less what git ignores, and its repositories. */
#pragma once

#include "cli/workspace/git/selection.h"
#include "cli/workspace/state/session.h"

struct loan {
    struct session session;
    struct selection selection;
    json_t *git_trees; /* see git/export.h */
};

#define LOAN_NONE ((struct loan){.session = SESSION_NONE})

/* All that needs no sandbox. It adds to `size`. The folder stays locked until the loan is released.
 */
MUST_CHECK int loan_prepare(struct loan *loan, struct invocation *invocation, const char *folder,
                            const char *guest_path, struct transfer_size *size,
                            struct error *error);

MUST_CHECK int loan_send(struct loan *loan, const json_t *sandbox, struct error *error);

/* Takes the guest's files as they are now for the baseline, with any that were copied in meanwhile.
 */
MUST_CHECK int loan_conclude(struct loan *loan, uint64_t *fingerprint, struct error *error);

void loan_release(struct loan *loan);

/* Gives a session the record of the host's repository at that path, and adds to `git_trees`. */
MUST_CHECK int loan_add_repository(struct session *session, const char *path, json_t *git_trees,
                                   struct error *error);
