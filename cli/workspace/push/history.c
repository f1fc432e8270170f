/*
 * Sends the host's new commits. The move is planned against a mirror of the guest's repository, and
 * sent as a pack, an index and one file for each ref. A branch that cannot be fast-forwarded in the
 * guest is sent as host/BRANCH.
 */
#include "cli/workspace/git/export.h"
#include "cli/workspace/git/move.h"
#include "cli/workspace/git/rewrite.h"
#include "cli/workspace/guest/mirror.h"
#include "cli/workspace/push/push.h"
#include "cli/workspace/push/upload.h"
#include "lib/base/file.h"

#define REFS_OF_HOST REFS_REMOTES "host/"

struct outgoing_history {
    struct workspace_push *push;
    struct git_repository repository;
    struct git_mirror mirror;
    json_t *record;
    struct git_state host;
    struct git_checkout source; /* the host's checkout, with the guest's object ids */
    json_t *changed_refs;       /* host ref name -> object, with the guest's object ids */
    struct git_move move;
    char directory[64]; /* in the state directory; holds the files to send */
};

static void release_history(struct outgoing_history *history)
{
    repository_release(&history->repository);
    mirror_release(&history->mirror);
    git_state_release(&history->host);
    json_decref(history->changed_refs);
    move_release(&history->move);
}

static bool is_translated(const struct outgoing_history *history)
{
    return history->repository.prefix[0] ||
           json_object_size(json_object_get(history->record, "map")) > 0;
}

/* If commits are rewritten, only the host's current branch is sent. */
static int translate(struct outgoing_history *history, struct error *error)
{
    const struct git_checkout *host = &history->host.checkout;
    const struct git_checkout guest_base =
        checkout_from_json(json_object_get(history->record, "guest_base"));
    const json_t *known = json_object_get(history->record, "refs");
    struct git_checkout *source = &history->source;
    const char *name;
    json_t *oid;

    *source = *host;
    if (is_translated(history) &&
        (rewrite_for_guest(&history->repository, &guest_base.commit, &host->commit,
                           json_object_get(history->record, "map"), &source->commit, error) < 0 ||
         rewrite_tree_for_guest(&history->repository, &host->index, &source->index, error) < 0))
        return -EIO;
    json_object_foreach(history->host.refs, name, oid) {
        const bool is_current = strcmp(name, host->branch) == 0;
        const char *value = is_current ? source->commit.text : json_string_value(oid);
        if (value[0] && export_takes_ref(name) && (is_current || !is_translated(history)) &&
            strcmp(value, json_text(known, name)) != 0)
            map_put_text(history->changed_refs, name, value);
    }
    return 0;
}

static void block_for_files(struct outgoing_history *history)
{
    const struct workspace_push *push = history->push;
    const struct slice top = slice_of(history->repository.path);

    for (size_t i = 0; i < push->count; i++) {
        const struct outgoing_file *file = &push->files[i];
        if (file->is_left_out && path_is_within(file->path, top) &&
            map_find(history->move.committed, path_below(file->path, top)))
            move_block(&history->move,
                       "%.200s has changed in the sandbox, and in the folder's commits",
                       file->path.data);
    }
    for (size_t i = 0; move_is_blocked(&history->move) && i < push->count; i++) {
        struct outgoing_file *file = &push->files[i];
        if (file->is_left_out || !path_is_within(file->path, top))
            continue;
        file->is_left_out = true;
        if (manifest_kind_has_contents(file->host.kind) ||
            manifest_kind_has_contents(file->base.kind))
            report_add(&history->push->report, REPORT_WAITING, file->path, NULL);
    }
}

static void plan_ref(struct outgoing_history *history, const char *name, const struct git_oid *new)
{
    const struct git_state *guest = &history->mirror.state;
    const struct git_oid old = refs_find(guest->refs, name);
    const bool is_branch = slice_starts_with(slice_of(name), REFS_HEADS),
               is_remote = slice_starts_with(slice_of(name), REFS_REMOTES);
    const bool is_planned = json_object_get(history->move.refs, name);
    const bool can_move =
        is_planned ||
        (strcmp(name, guest->checkout.branch) != 0 && move_can_create_ref(guest, name) &&
         (is_remote || git_is_ancestor(&history->mirror.git, &old, new)));
    char tracking_ref[REF_NAME_MAX + 32];

    if (!can_move && !is_branch)
        return;
    TEXT_FORMAT(tracking_ref, REFS_OF_HOST "%s", ref_short_name(name));
    if (!can_move && !oid_equal(&old, new)) {
        const struct git_oid earlier = refs_find(guest->refs, tracking_ref);
        move_add_ref(&history->move, tracking_ref, &earlier, new);
        report_add_ref(&history->push->report, tracking_ref, new->text,
                       "not merged; in the sandbox, 'git merge' takes it");
        return;
    }
    if (!is_planned)
        move_add_ref(&history->move, name, &old, new);
    map_put_text(json_object_get(history->record, "refs"), name, new->text);
    if (!is_remote && !oid_equal(&old, new))
        report_add_ref(&history->push->report, name, new->text, NULL);
}

/*
 * Omits only objects that the guest is known to have from earlier syncs, not ones that it claims.
 */
static int write_pack(const struct outgoing_history *history, const struct git_checkout *base,
                      struct error *error)
{
    CLEANUP(buffer_free) struct buffer revisions = BUFFER_UP_TO(PATH_LIST_MAX);
    const struct path_buffer directory = path_join(history->directory, SLICE("objects"));
    const char *name;
    json_t *values;

    json_object_foreach(history->move.refs, name, values)
        buffer_format(&revisions, "%s\n", json_string_value(json_array_get(values, 1)));
    if (history->move.head_after[0] && history->source.commit.text[0])
        buffer_format(&revisions, "%s\n", history->source.commit.text);
    json_object_foreach(history->move.staged, name, values)
        if (json_string_length(values) > 0)
            buffer_format(&revisions, "%s\n", json_string_value(values));
    if (buffer_size(&revisions) == 0)
        return 0;
    if (base->commit.text[0] &&
        git_is_ancestor(&history->repository.store, &base->commit, &history->source.commit))
        buffer_format(&revisions, "^%s\n", base->commit.text);
    export_add_tree(history->push->object_trees,
                    folder_locate(history->repository.folder, directory.text).text,
                    history->mirror.git_path);
    return export_pack(&history->repository, buffer_slice(&revisions), directory.text, error);
}

static int write_index(const struct outgoing_history *history, const char *directory,
                       struct error *error)
{
    const struct host_folder *folder = history->repository.folder;
    const struct path_buffer from = path_join(history->mirror.path, SLICE("index")),
                             to = path_join(directory, SLICE("index"));

    if (buffer_size(&history->move.index_after) == 0)
        return 0;
    if (git_run(&history->mirror.git,
                GIT_WITH_INPUT(buffer_slice(&history->move.index_after), "update-index",
                               "--no-split-index", "-z", "--index-info"),
                NULL, error) < 0)
        return -EIO;

    const int status = local_file_move((struct file_location){folder->state, slice_of(from.text)},
                                       (struct file_location){folder->state, slice_of(to.text)});
    return status < 0 ? FAIL_CAUSE(error, status, "cannot write the sandbox's index") : 0;
}

static int write_state(const struct outgoing_history *history, struct error *error)
{
    const struct host_folder *folder = history->repository.folder;
    const struct path_buffer directory = path_join(history->directory, SLICE("state"));
    const struct git_move *move = &history->move;
    CLEANUP(fd_close) int made = folder_make_directory(folder, directory.text, error);
    char line[REF_NAME_MAX + 8];
    const char *name;
    json_t *values;

    if (made < 0 || write_index(history, directory.text, error) < 0)
        return -EIO;
    json_object_foreach(move->refs, name, values) {
        TEXT_FORMAT(line, "%s\n", json_string_value(json_array_get(values, 1)));
        if (folder_write(folder, path_join(directory.text, slice_of(name)).text, slice_of(line),
                         error) < 0)
            return -EIO;
    }
    export_add_tree(history->push->state_trees, folder_locate(folder, directory.text).text,
                    history->mirror.git_path);
    if (strcmp(move->head_before, move->head_after) == 0)
        return 0;
    TEXT_FORMAT(line, history->source.branch[0] ? "ref: %s\n" : "%s\n", move->head_after);
    return folder_write(folder, path_join(directory.text, SLICE("HEAD")).text, slice_of(line),
                        error);
}

static int plan_move(struct outgoing_history *history, struct error *error)
{
    const struct git_context *mirror = &history->mirror.git;
    const struct git_checkout base =
        checkout_from_json(json_object_get(history->record, "guest_base"));
    const struct move_sides sides = {mirror,       mirror,          "",
                                     base,         history->source, &history->mirror.state,
                                     "the folder", "the sandbox"};
    const char *path = history->repository.path, *name;
    json_t *oid;

    if (move_plan(&history->move, &sides, NULL, NULL, error) < 0)
        return -EIO;
    block_for_files(history);
    json_object_foreach(history->changed_refs, name, oid) {
        const struct git_oid new = oid_parse(json_slice(oid));
        plan_ref(history, name, &new);
    }
    if (move_is_blocked(&history->move)) {
        report_note(&history->push->report,
                    "%s%sthe sandbox's HEAD, index and files stay as they are, because %s; %s",
                    path, path[0] ? ": " : "", history->move.blocked_reason,
                    history->move.is_rewind
                        ? "to follow, run 'git reset --keep host/BRANCH' there, and push again"
                        : "merge on either side, and push again");
    } else {
        json_object_set_new(history->record, "host_base",
                            checkout_to_json(&history->host.checkout));
        json_object_set_new(history->record, "guest_base", checkout_to_json(&history->source));
    }
    return write_pack(history, &base, error) < 0 ? -EIO : write_state(history, error);
}

static int plan_history(struct outgoing_history *history, const struct file_change *top,
                        struct error *error)
{
    struct workspace_push *push = history->push;
    const struct workspace_session *session = push->session;
    const struct git_checkout base =
        checkout_from_json(json_object_get(history->record, "host_base"));
    struct git_checkout *host = &history->host.checkout;

    if (repository_open_store(&history->repository, session->id, error) < 0 ||
        repository_read_state(&history->repository, &history->host, error) < 0 ||
        repository_copy_index(&history->repository, "scratch/index", &host->index, error) < 0 ||
        translate(history, error) < 0)
        return -EIO;
    if (checkout_same_head(host, &base) && oid_equal(&host->index, &base.index) &&
        json_object_size(history->changed_refs) == 0)
        return 0;

    const int status = mirrors_fetch(session, &push->guest, error);
    if (status < 0 || !mirror_locate(&history->mirror, &session->folder, &push->guest, top))
        return status;
    if (mirror_find_file(&history->mirror, "reftable"))
        return FAIL(
            error, -ENOTSUP,
            "the sandbox keeps the refs of %.200s in a reftable, to which nothing can be pushed",
            top->path.data);
    return mirror_build(&history->mirror, &history->repository, 0, error) < 0
               ? -EIO
               : plan_move(history, error);
}

int push_plan_repository(struct workspace_push *push, const char *path, struct error *error)
{
    const struct file_change *top =
        change_list_find(&push->guest.git_files, slice_of(path_join(path, SLICE(".git")).text));
    CLEANUP(release_history)
    struct outgoing_history history = {
        push, .record = json_object_get(session_repositories(push->session), path),
        .changed_refs = json_object(), .move = MOVE_NONE};

    if (!history.record && !top)
        return upload_add_repository(push->session, path, push->object_trees, error);
    if (!history.record || !top)
        return 0;
    TEXT_FORMAT(history.directory, "scratch/push/%zu", json_array_size(push->state_trees));

    const int found =
        repository_open_in_folder(&history.repository, &push->session->folder, path, error);
    return found <= 0 ? found : plan_history(&history, top, error);
}
