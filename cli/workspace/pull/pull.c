#include "cli/workspace/pull/pull.h"

#include "cli/workspace/hold/policy_files.h"

#define NEW_BASELINE "scratch/baseline"
#define NEW_SESSION "scratch/session.json"

static void release_incoming(struct workspace_pull *pull)
{
    for (struct list *link; (link = list_pop(&pull->incoming));)
        history_release(CONTAINER_OF(link, struct incoming_repository, link));
}

static int find_and_fetch_history(struct workspace_pull *pull, bool wants_all_objects,
                                  struct error *error)
{
    release_incoming(pull);

    int status = changes_find(&pull->changes, pull->session, &pull->hold, wants_all_objects, error);
    if (status == 0)
        status = files_mark_ignored(pull, error);
    return status < 0 ? status : history_fetch(pull, error);
}

static void open_hold(struct workspace_pull *pull, const json_t *policy_files)
{
    const struct workspace_session *session = pull->session;
    CLEANUP(json_release) json_t *all = json_object();
    const char *path;
    json_t *record;

    policy_files_merge(all, policy_files);
    policy_files_load(all, &session->folder);
    policy_files_add_config(all, session->remote.invocation);
    hold_open(&pull->hold, &session->folder, session->remote.invocation, all);
    json_object_foreach(session_repositories(session), path, record)
        hold_scan_directory(&pull->hold, slice_of(path));
}

int pull_plan(struct workspace_pull *pull, struct workspace_session *session,
              const json_t *policy_files, struct error *error)
{
    *pull = (struct workspace_pull){
        session, .held_in_commits = json_object(), .held_blob_cache = json_object(),
        .journal = journal_new(&session->folder, session->name, session->id),
        .report = report_new()};
    open_hold(pull, policy_files);

    int status = find_and_fetch_history(pull, false, error);
    /*
     * The host may have pruned objects since it sent them, so retry with all the guest's objects.
     */
    if (status == -ENODATA)
        status = find_and_fetch_history(pull, true, error);
    if (status == 0)
        status = files_decide(pull, error);
    if (status == 0)
        checkouts_keep_together(pull);
    INCOMING_EACH(incoming, pull)
        if (status == 0)
            status = refs_plan(incoming, error);
    if (status < 0)
        return status;
    files_record_outcomes(pull);
    return git_directories_plan(pull, error);
}

/* A new repository gets its refs while it is in the state directory, and is then moved in whole. */
static int prepare_repository(struct workspace_pull *pull,
                              const struct incoming_repository *incoming, struct error *error)
{
    const struct git_repository *repository = &incoming->repository;
    CLEANUP(json_release) json_t *move = move_to_json(&incoming->move);

    if ((move && repository_await_unlocked(repository, error) < 0) ||
        history_copy_objects(incoming, error) < 0 || refs_write_postern_refs(incoming, error) < 0)
        return -EIO;
    history_update_record(incoming);
    if (!incoming->new_repository[0]) {
        journal_move(&pull->journal, repository->path, json_incref(move));
        return 0;
    }
    if (move && move_apply(&repository->host, move, "postern: pull", error) < 0)
        return -EIO;
    return journal_add_repository(&pull->journal, repository->path,
                                  path_join(incoming->new_repository, SLICE(".git")).text, error);
}

static void add_state_file(struct workspace_pull *pull, const char *source, const char *name)
{
    const struct host_folder *folder = &pull->session->folder;
    const struct fetched_file fetched = {
        source, MANIFEST_FILE, local_file_examine(folder->state, slice_of(source)).digest};

    journal_replace_in(&pull->journal, folder->state_path,
                       slice_of(session_locate(pull->session, name).text), &fetched);
}

/*
 * The journal also covers the session's files, so that the same work can be pulled after an undo.
 */
int pull_apply(struct workspace_pull *pull, struct error *error)
{
    const struct workspace_session *session = pull->session;
    CLEANUP(buffer_free) struct buffer edits = BUFFER_UP_TO(2 * PATH_LIST_MAX);

    INCOMING_EACH(incoming, pull)
        if (prepare_repository(pull, incoming, error) < 0)
            return -EIO;
    files_edit_baseline(pull, &edits);
    git_directories_edit_baseline(pull, &edits);
    if (buffer_size(&edits) == 0 && list_is_empty(&pull->incoming) && !pull->journal.changes_folder)
        return 0;
    if (baseline_rewrite(&session->folder, session_locate(session, "baseline").text, NEW_BASELINE,
                         &edits, error) < 0)
        return -EIO;
    if (!pull->journal.changes_folder)
        return session_save(session, NEW_BASELINE, error);
    if (folder_write_json(&session->folder, NEW_SESSION, session->metadata, error) < 0)
        return -EIO;
    add_state_file(pull, NEW_BASELINE, "baseline");
    add_state_file(pull, NEW_SESSION, "session.json");
    return journal_apply(&pull->journal, error);
}

void pull_release(struct workspace_pull *pull)
{
    release_incoming(pull);
    changes_release(&pull->changes);
    hold_release(&pull->hold);
    json_release(&pull->held_in_commits);
    json_release(&pull->held_blob_cache);
    journal_release(&pull->journal);
    report_release(&pull->report);
}
