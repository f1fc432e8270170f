#include "cli/workspace/state/session.h"

#include <fcntl.h>
#include <stdio.h>

#include "cli/workspace/state/folder_lock.h"
#include "cli/workspace/state/journal.h"
#include "lib/base/file.h"

#define UNASSIGNED "new"

static int lock_and_recover(struct workspace_session *session, const char *folder, bool creates,
                            struct error *error)
{
    int status = folder_open(&session->folder, folder, error);

    if (status == 0)
        status = folder_lock(&session->folder, creates, error);
    return status < 0 ? status : MIN(journal_recover(&session->folder, error), 0);
}

static void set_sandbox(struct workspace_session *session, const json_t *sandbox)
{
    TEXT_COPY(session->id, slice_of(json_text(sandbox, "id")));
    TEXT_COPY(session->name, slice_of(json_text(sandbox, "name")));
}

static struct path_buffer locate_gateway(const struct invocation *invocation)
{
    struct path_buffer path;

    return realpath(invocation->state_directory, path.text)
               ? path
               : path_join(invocation->state_directory, SLICE(""));
}

int session_begin(struct workspace_session *session, struct invocation *invocation,
                  const char *folder, const char *guest_path, struct error *error)
{
    const int status = lock_and_recover(session, folder, true, error);

    TEXT_COPY(session->id, SLICE(UNASSIGNED));
    session->metadata = json_pack("{s{}}", "repositories");
    map_put_text(session->metadata, "guest_path", guest_path);
    session->remote = (struct remote_path){invocation, session->id,
                                           json_text(session->metadata, "guest_path"), NULL};
    if (status == 0)
        folder_remove(&session->folder, session_locate(session, "").text);
    return status;
}

int session_assign(struct workspace_session *session, const json_t *sandbox, struct error *error)
{
    const struct path_buffer before = session_locate(session, "");
    CLEANUP(fd_close) int directory = folder_make_directory(&session->folder, before.text, error);

    if (directory < 0)
        return directory;
    set_sandbox(session, sandbox);
    map_put_text(session->metadata, "gateway", locate_gateway(session->remote.invocation).text);

    const struct path_buffer after = session_locate(session, "");
    folder_remove(&session->folder, after.text);
    if (renameat(session->folder.state, before.text, session->folder.state, after.text) < 0)
        return FAIL_ERRNO(error, "cannot write to %s", session->folder.state_path);
    return 0;
}

int session_open(struct workspace_session *session, struct invocation *invocation,
                 const json_t *sandbox, const char *folder, struct error *error)
{
    int status = lock_and_recover(session, folder, false, error);

    set_sandbox(session, sandbox);
    if (status == 0)
        status = folder_read_json(&session->folder, session_locate(session, "session.json").text,
                                  &session->metadata, error);
    if (status == -ENOENT || session->folder.directory < 0)
        return FAIL(error, -EINVAL,
                    "%.400s %s; if the folder has moved, move it back, or copy the files alone: "
                    "postern cp %s:. DIR",
                    folder,
                    session->folder.directory < 0
                        ? "cannot be opened"
                        : "has no record of being lent to the sandbox that this user can read",
                    session->name);
    session->remote = (struct remote_path){invocation, session->id,
                                           json_text(session->metadata, "guest_path"), NULL};
    return status;
}

struct path_buffer session_locate(const struct workspace_session *session, const char *file)
{
    return path_join(path_join("sandboxes", slice_of(session->id)).text, slice_of(file));
}

/* A crash between the two writes is harmless: the next pull finds that the host has the commits. */
int session_save(const struct workspace_session *session, const char *baseline, struct error *error)
{
    const struct host_folder *folder = &session->folder;

    if (local_file_sync(folder->state, slice_of(baseline)) < 0 ||
        renameat(folder->state, baseline, folder->state, session_locate(session, "baseline").text) <
            0)
        return FAIL_ERRNO(error, "cannot write to %s", folder->state_path);
    return folder_write_json(folder, session_locate(session, "session.json").text,
                             session->metadata, error);
}

static bool is_gone(struct invocation *invocation, const char *id)
{
    CLEANUP(response_release) struct api_response response = RESPONSE_NONE;
    const struct api_target target = client_sandbox_target(id, "/work");

    return client_open(invocation, &(struct api_request){"GET", .target = target.text}, &response,
                       &(struct error){0}) < 0 &&
           strcmp(response.code, "sandbox_unknown") == 0;
}

void sessions_prune(const struct host_folder *folder, struct invocation *invocation)
{
    CLEANUP(fd_close) int sandboxes = path_open(folder->state, SLICE("sandboxes"), O_DIRECTORY, 0);
    CLEANUP(listing_free) struct directory_listing ids = {0};
    const struct path_buffer gateway = locate_gateway(invocation);

    ignore_result(directory_list(sandboxes, "", &ids));
    for (size_t i = 0; i < ids.count; i++) {
        const struct path_buffer directory = path_join("sandboxes", slice_of(ids.names[i]));
        CLEANUP(json_release) json_t *metadata = NULL;
        const int status =
            folder_read_json(folder, path_join(directory.text, SLICE("session.json")).text,
                             &metadata, &(struct error){0});
        if (status == -ENOENT || (strcmp(json_text(metadata, "gateway"), gateway.text) == 0 &&
                                  is_gone(invocation, ids.names[i]))) {
            folder_remove(folder, directory.text);
            journal_forget_state(folder, directory.text);
        }
    }
}

void session_release(struct workspace_session *session)
{
    json_release(&session->metadata);
    folder_release(&session->folder);
}
