/* Makes sure that a repository's HEAD, index and files move together or not at all. */
#include "cli/workspace/pull/pull.h"
#include "lib/base/file.h"

#define TRIAL_INDEX "scratch/trial-index"

static bool is_outer(const struct incoming_repository *outer,
                     const struct incoming_repository *inner)
{
    return outer != inner &&
           path_is_within(slice_of(inner->repository.path), slice_of(outer->repository.path));
}

/* Blocks the move if a file that its commits change cannot be applied. */
static void block_for_files(struct incoming_repository *incoming)
{
    const struct workspace_pull *pull = incoming->pull;
    const char *committed;
    json_t *value;
    struct path_buffer path;

    json_object_foreach(incoming->move.committed, committed, value) {
        if (!repository_to_folder(&incoming->repository, slice_of(committed), &path))
            continue;

        const struct file_change *change =
            change_list_find(&pull->changes.files, slice_of(path.text));
        const enum change_outcome outcome = change ? change->outcome : OUTCOME_AGREED;
        if (outcome == OUTCOME_HELD)
            move_block(&incoming->move, MOVE_HELD_FILE);
        else if (outcome == OUTCOME_CONFLICT)
            move_block(&incoming->move,
                       "%.200s has changed in the folder, and in the sandbox's commits", path.text);
        else if (outcome == OUTCOME_UNREADABLE || outcome == OUTCOME_VANISHED)
            move_block(&incoming->move, "%.200s cannot be read in the sandbox", path.text);
    }
}

/*
 * A blocked repository blocks those nested in it. A blocked submodule blocks an outer repository
 * whose commits update that submodule.
 */
static void block_related(struct workspace_pull *pull)
{
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        INCOMING_EACH(outer, pull) {
            INCOMING_EACH(inner, pull) {
                if (!is_outer(outer, inner) ||
                    move_is_blocked(&outer->move) == move_is_blocked(&inner->move))
                    continue;

                const struct path_buffer link =
                    repository_from_folder(&outer->repository, slice_of(inner->repository.path));
                if (move_is_blocked(&outer->move))
                    move_block(&inner->move, "those of the repository around it do");
                else if (json_object_get(outer->move.committed, link.text))
                    move_block(&outer->move, "those of the submodule %.200s do",
                               inner->repository.path);
                has_changed |= move_is_blocked(&outer->move) == move_is_blocked(&inner->move);
            }
        }
    }
}

static bool is_to_change(const struct file_change *change)
{
    return change->outcome == OUTCOME_APPLIED || change->outcome == OUTCOME_CONFLICT ||
           change->outcome == OUTCOME_HELD;
}

/* Whether the path belongs to this repository, and not to one nested in it. */
static bool belongs_to_repository(const struct incoming_repository *incoming, struct slice path)
{
    const size_t top_size = strlen(incoming->repository.path);

    for (struct slice above = path_parent(path); above.size > top_size;
         above = path_parent(above)) {
        const struct path_buffer marker = path_join(path_join("", above).text, SLICE(".git"));
        const struct file_change *found =
            change_list_find(&incoming->pull->changes.git_files, slice_of(marker.text));
        if (found && found->kind != MANIFEST_ABSENT)
            return false;
    }
    return true;
}

static bool is_repository_file(const struct incoming_repository *incoming,
                               const struct file_change *change)
{
    return is_to_change(change) && change->kind != MANIFEST_DIRECTORY &&
           change->path.size > strlen(incoming->repository.path) &&
           belongs_to_repository(incoming, change->path);
}

/* Adds to the set `differing` each of `paths` at which the work tree differs from `commit`. */
static int find_differences(const struct git_context *git, const struct git_oid *commit,
                            struct slice paths, json_t *differing, struct error *error)
{
    const struct path_buffer index = folder_locate(git->folder, TRIAL_INDEX);
    CLEANUP(buffer_free) struct buffer differences = BUFFER_UP_TO(PATH_LIST_MAX);
    struct git_oid tree;

    folder_remove(git->folder, TRIAL_INDEX);
    if (git_find_tree(git, commit, &tree, error) < 0)
        return -EIO;

    struct git_call calls[] = {
        GIT("read-tree", tree.text),
        GIT_WITH_INPUT(paths, "update-index", "--add", "--remove", "--replace", "--info-only", "-z",
                       "--stdin"),
        GIT("diff-index", "--cached", "-z", "--raw", "--no-renames", tree.text),
    };
    for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
        calls[i].index = index.text;
        if (git_run(git, calls[i], &differences, error) < 0)
            return -EIO;
    }

    struct slice rest = buffer_slice(&differences);
    for (struct git_difference each; git_next_difference(&rest, &each);)
        map_put(differing, each.path, json_true());
    return 0;
}

/* Adds to the set `uncommitted` each fetched file that differs from the guest's HEAD. */
static int find_uncommitted(const struct incoming_repository *incoming, struct slice paths,
                            json_t *uncommitted, struct error *error)
{
    const struct host_folder *folder = incoming->repository.folder;
    const struct path_buffer fetched =
        path_join(PULL_FETCHED_DIRECTORY, slice_of(incoming->repository.path));
    CLEANUP(fd_close) int work_tree = folder_make_directory(folder, fetched.text, error);
    struct git_context git = incoming->mirror.git;

    git.has_work_tree = true;
    TEXT_COPY(git.directory, slice_of(folder_locate(folder, fetched.text).text));
    return work_tree < 0 ? work_tree
                         : find_differences(&git, &incoming->mirror.state.checkout.commit, paths,
                                            uncommitted, error);
}

/* Sets `outcome` on each change that the guest's HEAD contains. If git fails, marks none. */
static void mark_committed(struct incoming_repository *incoming, enum change_outcome outcome)
{
    const struct slice top = slice_of(incoming->repository.path);
    const struct change_list within = change_list_within(&incoming->pull->changes.files, top);
    CLEANUP(buffer_free) struct buffer paths = BUFFER_UP_TO(PATH_LIST_MAX);
    CLEANUP(json_release) json_t *uncommitted = json_object();

    CHANGES_EACH(change, &within)
        if (is_repository_file(incoming, change))
            path_list_add(&paths, path_below(change->path, top));
    if (buffer_size(&paths) == 0 ||
        find_uncommitted(incoming, buffer_slice(&paths), uncommitted, &(struct error){0}) < 0)
        return;
    CHANGES_EACH(change, &within)
        if (is_repository_file(incoming, change) &&
            !map_find(uncommitted, path_below(change->path, top)) &&
            (outcome == OUTCOME_AGREED || change->outcome != OUTCOME_HELD))
            change->outcome = outcome;
}

static bool is_conflict_of_contents(const struct incoming_repository *incoming,
                                    const struct file_change *change)
{
    return change->outcome == OUTCOME_CONFLICT && manifest_kind_has_contents(change->host_kind) &&
           is_repository_file(incoming, change);
}

/* If the host's file equals the guest's committed version, a later guest edit is not a conflict. */
static void apply_edits_to_merged_files(struct incoming_repository *incoming)
{
    const struct git_repository *repository = &incoming->repository;
    const struct change_list within =
        change_list_within(&incoming->pull->changes.files, slice_of(repository->path));
    CLEANUP(buffer_free) struct buffer paths = BUFFER_UP_TO(PATH_LIST_MAX);
    CLEANUP(json_release) json_t *differing = json_object();

    CHANGES_EACH(change, &within)
        if (is_conflict_of_contents(incoming, change))
            path_list_add(&paths, slice_of(repository_from_folder(repository, change->path).text));
    if (buffer_size(&paths) == 0 ||
        find_differences(&repository->host_with_store, &incoming->source.commit,
                         buffer_slice(&paths), differing, &(struct error){0}) < 0)
        return;
    CHANGES_EACH(change, &within)
        if (is_conflict_of_contents(incoming, change) &&
            !json_object_get(differing, repository_from_folder(repository, change->path).text))
            change->outcome = OUTCOME_APPLIED;
}

static void defer_files(struct incoming_repository *incoming)
{
    const struct change_list within =
        change_list_within(&incoming->pull->changes.files, slice_of(incoming->repository.path));

    CHANGES_EACH(change, &within)
        if (change->outcome == OUTCOME_APPLIED || change->outcome == OUTCOME_CONFLICT)
            change->outcome =
                change->kind == MANIFEST_DIRECTORY ? OUTCOME_COMMITTED : OUTCOME_WAITING;
    incoming->pull->leaves_work |= incoming->source.operation[0] != '\0';
}

/* Ends the host's merge in progress, if the guest has finished or aborted that merge. */
static void end_merge(struct incoming_repository *incoming)
{
    static const char *const names[] = {"MERGE_HEAD", "MERGE_MSG", "MERGE_MODE", "AUTO_MERGE"};
    const struct git_checkout base =
        checkout_from_json(json_object_get(incoming->record, "guest_base"));

    if (strcmp(base.operation, "merge") != 0 ||
        strcmp(incoming->host.checkout.operation, "merge") != 0 || incoming->source.operation[0] ||
        !incoming->source.index.text[0] || incoming->move.has_commits_already)
        return;
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        journal_replace_in(&incoming->pull->journal, incoming->repository.git_directory,
                           slice_of(names[i]), NULL);
}

void checkouts_keep_together(struct workspace_pull *pull)
{
    INCOMING_EACH(incoming, pull)
        block_for_files(incoming);
    block_related(pull);
    INCOMING_EACH(incoming, pull) {
        if (move_is_blocked(&incoming->move)) {
            mark_committed(incoming, OUTCOME_COMMITTED);
        } else if (incoming->move.has_commits_already) {
            mark_committed(incoming, OUTCOME_AGREED);
            apply_edits_to_merged_files(incoming);
        }
    }
    INCOMING_EACH(incoming, pull) {
        if (move_is_blocked(&incoming->move))
            defer_files(incoming);
        else
            end_merge(incoming);
    }
}
