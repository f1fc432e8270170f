/*
 * One loan of a folder to a sandbox. In the folder's state it is sandboxes/ID/, with its baseline,
 * a store for each repository, and session.json:
 *
 *     gateway        its state directory
 *     guest_path     where the sandbox has the folder
 *     repositories   a record for each, by its path in the folder
 *
 * A repository's record has:
 *
 *     host_base      the checkout on which both sides last agreed, with the host's object ids
 *     guest_base     the same with the guest's
 *     refs           the guest's refs of which the host knows
 *     map            see git/rewrite.h
 *     config         the text that the guest was given
 */
#pragma once

#include "cli/api/transfer.h"
#include "cli/workspace/base/folder.h"

#define SESSION_GUEST_PATH "/workspace"

struct workspace_session {
    struct host_folder folder;
    char id[32], name[80]; /* of the sandbox */
    json_t *metadata;
    struct remote_path remote;
};

#define SESSION_NONE ((struct workspace_session){.folder = FOLDER_NONE})

/* Each locks the folder, and first rolls back a pull that was interrupted. */
MUST_CHECK int session_begin(struct workspace_session *session, struct invocation *invocation,
                             const char *folder, const char *guest_path, struct error *error);
MUST_CHECK int session_open(struct workspace_session *session, struct invocation *invocation,
                            const json_t *sandbox, const char *folder, struct error *error);

/* For one that was begun before its sandbox was made. */
MUST_CHECK int session_assign(struct workspace_session *session, const json_t *sandbox,
                              struct error *error);

/* In the folder's state: of its directory, or of a file in that. */
struct path_buffer session_locate(const struct workspace_session *session, const char *file);

static inline json_t *session_repositories(const struct workspace_session *session)
{
    return json_object_get(session->metadata, "repositories");
}

/* Stores `facts`, and makes that file in the state its baseline. */
MUST_CHECK int session_save(const struct workspace_session *session, const char *baseline,
                            struct error *error);

/* Removes the sessions of this gateway's sandboxes that are gone. */
void sessions_prune(const struct host_folder *folder, struct invocation *invocation);

void session_release(struct workspace_session *session);
