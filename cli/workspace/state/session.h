/*
 * A session is the link between one folder and one sandbox. It is stored in sandboxes/ID/ in the
 * state directory, which holds the baseline, a store for each repository, and session.json:
 *
 *     gateway        the gateway's state directory
 *     guest_path     the workspace's path in the sandbox
 *     repositories   a record for each repository, keyed by its path in the folder
 *
 * A repository's record has:
 *
 *     host_base      the checkout that both sides last agreed on, with the host's object ids
 *     guest_base     the same checkout, with the guest's object ids
 *     refs           the guest's refs that the host knows of
 *     map            rewritten commits: see git/rewrite.h
 *     config         the config file that the guest was sent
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

/*
 * session_begin() starts a session for a first upload, and session_open() loads an existing one.
 * Both lock the folder, and roll back any interrupted pull. Release the session even on failure.
 */
MUST_CHECK int session_begin(struct workspace_session *session, struct invocation *invocation,
                             const char *folder, const char *guest_path, struct error *error);
MUST_CHECK int session_open(struct workspace_session *session, struct invocation *invocation,
                            const json_t *sandbox, const char *folder, struct error *error);

/* Binds a session from session_begin() to its sandbox, once that has been created. */
MUST_CHECK int session_assign(struct workspace_session *session, const json_t *sandbox,
                              struct error *error);

/* Returns the path of one of the session's files, relative to the state directory. */
struct path_buffer session_locate(const struct workspace_session *session, const char *file);

static inline json_t *session_repositories(const struct workspace_session *session)
{
    return json_object_get(session->metadata, "repositories");
}

/* Saves `metadata`, and moves the file `baseline` into place as the session's baseline. */
MUST_CHECK int session_save(const struct workspace_session *session, const char *baseline,
                            struct error *error);

/* Removes the sessions of this gateway's sandboxes that no longer exist. */
void sessions_prune(const struct host_folder *folder, struct invocation *invocation);

void session_release(struct workspace_session *session);
