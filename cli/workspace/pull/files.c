/* Decides each changed file's outcome by a three-way comparison of guest, baseline and host. */
#include <fcntl.h>
#include <unistd.h>

#include "cli/workspace/git/filter.h"
#include "cli/workspace/git/selection.h"
#include "cli/workspace/guest/guest_files.h"
#include "cli/workspace/pull/pull.h"
#include "lib/base/file.h"
#include "lib/files/git_path.h"

#define LEADS_OUT "it is a link that leads out of the folder"

static const struct host_folder *folder_of(const struct workspace_pull *pull)
{
    return &pull->session->folder;
}

static bool is_new(const struct file_change *change)
{
    return change->kind != MANIFEST_ABSENT &&
           (!change->base.host_has_copy || change->base.kind == MANIFEST_ABSENT);
}

/* Only leaves are checked against ignore rules. A directory is ignored if all of its files are. */
static bool is_leaf(const struct file_change *change)
{
    return change->kind != MANIFEST_DIRECTORY || !change->has_children;
}

static bool is_new_repository(const struct file_change *file)
{
    return is_new(file) && git_path_classify(file->path) == GIT_TOP &&
           path_parent(file->path).size > 0;
}

static void add_candidate(struct buffer *candidates, struct slice path, bool is_directory)
{
    buffer_add(candidates, path);
    path_list_add(candidates, is_directory ? SLICE("/") : SLICE(""));
}

int files_mark_ignored(struct workspace_pull *pull, struct error *error)
{
    CLEANUP(buffer_free) struct buffer candidates = BUFFER_UP_TO(2 * PATH_LIST_MAX);
    CLEANUP(json_release) json_t *ignored = json_object();
    const struct guest_changes *changes = &pull->changes;

    CHANGES_EACH(change, &changes->files)
        if (is_new(change) && is_leaf(change))
            add_candidate(&candidates, change->path,
                          change->kind == MANIFEST_DIRECTORY ||
                              change->kind == MANIFEST_UNREADABLE);
    CHANGES_EACH(file, &changes->git_files)
        if (is_new_repository(file))
            add_candidate(&candidates, path_parent(file->path), true);
    if (selection_find_ignored(folder_of(pull), buffer_slice(&candidates), ignored, error) < 0)
        return -EIO;
    CHANGES_EACH(change, &changes->files)
        if (is_new(change) && map_find(ignored, change->path))
            change->outcome = OUTCOME_IGNORED;
    CHANGES_EACH(file, &changes->git_files) {
        if (!is_new_repository(file) || !map_find(ignored, path_parent(file->path)))
            continue;

        const struct change_list within = change_list_within(&changes->git_files, file->path);
        CHANGES_EACH(inner, &within)
            inner->outcome = OUTCOME_IGNORED;
    }
    return 0;
}

/* Ignore rules do not apply to tracked files. */
static void unignore(struct workspace_pull *pull, const struct git_repository *repository,
                     json_t *tracked)
{
    const char *name;
    json_t *value;
    struct path_buffer path;

    json_object_foreach(tracked, name, value) {
        struct file_change *change =
            repository_to_folder(repository, slice_of(name), &path)
                ? change_list_find(&pull->changes.files, slice_of(path.text))
                : NULL;
        if (change && change->outcome == OUTCOME_IGNORED)
            change->outcome = OUTCOME_UNDECIDED;
    }
}

static void unignore_parents(struct workspace_pull *pull, struct slice path)
{
    while ((path = path_parent(path)).size > 0) {
        struct file_change *above = change_list_find(&pull->changes.files, path);
        if (!above || above->outcome != OUTCOME_IGNORED)
            return;
        above->outcome = OUTCOME_UNDECIDED;
    }
}

static void resolve_ignored(struct workspace_pull *pull)
{
    INCOMING_EACH(incoming, pull) {
        unignore(pull, &incoming->repository, incoming->move.committed);
        unignore(pull, &incoming->repository, incoming->move.staged);
    }
    CHANGES_EACH(change, &pull->changes.files)
        if (is_new(change) && !is_leaf(change))
            change->outcome = OUTCOME_IGNORED;
    CHANGES_EACH(change, &pull->changes.files)
        if (change->outcome != OUTCOME_IGNORED && is_leaf(change) &&
            change->kind != MANIFEST_ABSENT)
            unignore_parents(pull, change->path);
    INCOMING_EACH(incoming, pull)
        unignore_parents(pull, slice_of(path_join(incoming->repository.path, SLICE(".git")).text));
}

static bool is_to_fetch(const struct file_change *change)
{
    return change->outcome == OUTCOME_UNDECIDED && manifest_kind_has_contents(change->kind);
}

static struct path_buffer locate_fetched(const struct file_change *change)
{
    return path_join(PULL_FETCHED_DIRECTORY, change->path);
}

/* A filtered file is in clean form if the guest's git has checked it out. Convert it back. */
static int smudge_fetched(struct workspace_pull *pull, const struct git_repository *repository,
                          struct error *error)
{
    const struct change_list within =
        change_list_within(&pull->changes.files, slice_of(repository->path));
    CLEANUP(buffer_free) struct buffer paths = BUFFER_UP_TO(2 * PATH_LIST_MAX);
    CLEANUP(json_release) json_t *filters = json_object();

    if (!repository_has_filter_drivers(repository))
        return 0;
    CHANGES_EACH(change, &within)
        if (is_to_fetch(change) && change->kind == MANIFEST_FILE)
            path_list_add(&paths, slice_of(repository_from_folder(repository, change->path).text));
    if (filter_find(&repository->host, buffer_slice(&paths), false, filters, error) < 0)
        return -EIO;
    CHANGES_EACH(change, &within) {
        const struct path_buffer path = repository_from_folder(repository, change->path),
                                 fetched = locate_fetched(change);
        if (is_to_fetch(change) && json_object_get(filters, path.text) &&
            local_file_kind(folder_of(pull)->state, slice_of(fetched.text)) == MANIFEST_FILE &&
            filter_smudge(repository, slice_of(path.text), fetched.text, error) < 0)
            return -EIO;
    }
    return 0;
}

static int fetch_files(struct workspace_pull *pull, struct error *error)
{
    CLEANUP(buffer_free) struct buffer paths = BUFFER_UP_TO(PATH_LIST_MAX);

    CHANGES_EACH(change, &pull->changes.files)
        if (is_to_fetch(change))
            path_list_add(&paths, change->path);

    int status = guest_files_fetch(pull->session, &paths, PULL_FETCHED_DIRECTORY, NULL, error);
    INCOMING_EACH(incoming, pull)
        if (status == 0)
            status = smudge_fetched(pull, &incoming->repository, error);
    return status;
}

static void set_fetched_mode(const struct workspace_pull *pull, const struct file_change *change,
                             unsigned mode)
{
    const struct path_buffer fetched = locate_fetched(change);

    if (local_file_kind(folder_of(pull)->state, slice_of(fetched.text)) == MANIFEST_FILE)
        ignore_result(fchmodat(folder_of(pull)->state, fetched.text, mode, 0));
}

/*
 * Updates the change from the fetched file, because the guest's manifest is not trusted. Returns
 * false if the file is missing or has another kind.
 */
static bool examine_fetched(const struct workspace_pull *pull, struct file_change *change)
{
    const struct path_buffer fetched = locate_fetched(change);

    set_fetched_mode(pull, change, change->mode | S_IRUSR);

    const struct local_file file =
        local_file_examine(folder_of(pull)->state, slice_of(fetched.text));
    change->digest = file.digest;
    change->size = file.size;
    return file.kind == change->kind;
}

static bool link_leads_out(const struct workspace_pull *pull, const struct file_change *change)
{
    char target[PATH_MAX];
    const ssize_t size =
        readlinkat(folder_of(pull)->state, locate_fetched(change).text, target, sizeof(target));

    return size < 0 ||
           !path_link_stays_inside(change->path, (struct slice){target, (size_t)size}, 0);
}

static bool is_held(struct workspace_pull *pull, struct file_change *change)
{
    if (!manifest_kind_has_contents(change->kind) && !manifest_kind_has_contents(change->host_kind))
        return false;
    change->reason =
        hold_find_reason(&pull->hold, change->path,
                         change->kind == MANIFEST_SYMLINK || change->host_kind == MANIFEST_SYMLINK);
    if (!change->reason && change->kind == MANIFEST_SYMLINK && link_leads_out(pull, change))
        change->reason = LEADS_OUT;
    return change->reason && !hold_accepts(&pull->hold, change->path);
}

/*
 * Returns the outermost parent of `path` that is not a directory on the host and that the pull does
 * not replace. The result is empty if there is none.
 */
static struct slice find_obstruction(const struct workspace_pull *pull, struct slice path)
{
    struct slice found = {0};
    CLEANUP(fd_close)
    int parent = path_open(folder_of(pull)->directory, path_parent(path), O_PATH | O_DIRECTORY, 0);

    while (parent < 0 && parent != -ENOENT && (path = path_parent(path)).size > 0) {
        const enum manifest_kind kind = local_file_kind(folder_of(pull)->directory, path);
        const struct file_change *change = change_list_find(&pull->changes.files, path);
        if (kind != MANIFEST_ABSENT && kind != MANIFEST_DIRECTORY &&
            (!change || change->outcome != OUTCOME_APPLIED))
            found = path;
    }
    return found;
}

static bool is_same(const struct file_change *change, enum manifest_kind kind,
                    const struct digest *digest)
{
    return change->kind == kind &&
           (!manifest_kind_has_contents(kind) || digest_equal(&change->digest, digest));
}

static enum change_outcome compare_three_ways(struct workspace_pull *pull,
                                              struct file_change *change)
{
    const struct baseline_entry *base = &change->base;
    const enum manifest_kind base_kind = base->host_has_copy ? base->kind : MANIFEST_ABSENT;
    const struct local_file host = local_file_examine(folder_of(pull)->directory, change->path);
    const bool has_new_mode =
        change->kind == MANIFEST_FILE && base_kind == MANIFEST_FILE && change->mode != base->mode;
    const bool host_is_as_base =
        host.kind == base_kind &&
        (!manifest_kind_has_contents(host.kind) || digest_equal(&host.digest, &base->digest));

    change->host_kind = host.kind;
    change->host_mode = host.mode;
    if (is_same(change, host.kind, &host.digest) && (!has_new_mode || change->mode == host.mode))
        return OUTCOME_AGREED;
    if (is_same(change, base_kind, &base->digest) && !has_new_mode)
        return OUTCOME_AGREED;
    if (is_held(pull, change))
        return OUTCOME_HELD;
    if (change->kind != MANIFEST_ABSENT && find_obstruction(pull, change->path).size > 0)
        return OUTCOME_CONFLICT;
    if (change->kind == MANIFEST_DIRECTORY && host.kind == MANIFEST_ABSENT)
        return OUTCOME_APPLIED;
    if (!host_is_as_base)
        return OUTCOME_CONFLICT;
    if (change->kind == MANIFEST_FILE && host.kind == MANIFEST_FILE && !has_new_mode)
        set_fetched_mode(pull, change, host.mode);
    return OUTCOME_APPLIED;
}

static bool will_be_empty(const struct workspace_pull *pull, const struct file_change *directory)
{
    CLEANUP(fd_close)
    int opened = path_open(folder_of(pull)->directory, directory->path, O_DIRECTORY, 0);
    CLEANUP(listing_free) struct directory_listing children = {0};

    if (directory_list(opened, "", &children) < 0)
        return false;
    for (size_t i = 0; i < children.count; i++) {
        const struct path_buffer path =
            path_join(directory->path.data, slice_of(children.names[i]));
        const struct file_change *child =
            change_list_find(&pull->changes.files, slice_of(path.text));
        if (!child || child->outcome != OUTCOME_APPLIED)
            return false;
    }
    return true;
}

/*
 * Cancels the removal of a directory that would not be empty, because the host has new or ignored
 * files in it. Works from the innermost directory outwards.
 */
static void keep_directories_in_use(struct workspace_pull *pull)
{
    for (size_t i = pull->changes.files.count; i-- > 0;) {
        struct file_change *change = &pull->changes.files.all[i];
        if (change->outcome == OUTCOME_APPLIED && change->host_kind == MANIFEST_DIRECTORY &&
            !will_be_empty(pull, change))
            change->outcome = change->kind == MANIFEST_ABSENT ? OUTCOME_AGREED : OUTCOME_CONFLICT;
    }
}

int files_decide(struct workspace_pull *pull, struct error *error)
{
    resolve_ignored(pull);

    const int status = fetch_files(pull, error);
    if (status < 0)
        return status;
    CHANGES_EACH(change, &pull->changes.files) {
        if (change->outcome != OUTCOME_UNDECIDED)
            continue;
        if (change->kind == MANIFEST_UNREADABLE)
            change->outcome = OUTCOME_UNREADABLE;
        else if (is_to_fetch(change) && !examine_fetched(pull, change))
            change->outcome = OUTCOME_VANISHED;
        else
            change->outcome = compare_three_ways(pull, change);
    }
    keep_directories_in_use(pull);
    return 0;
}

static void make_directories(struct workspace_pull *pull, struct slice path, json_t *made)
{
    if (path.size == 0 || map_find(made, path))
        return;
    map_put(made, path, json_true());
    if (local_file_kind(folder_of(pull)->directory, path) == MANIFEST_DIRECTORY)
        return;
    make_directories(pull, path_parent(path), made);

    const struct file_change *change = change_list_find(&pull->changes.files, path);
    journal_make_directory(&pull->journal, path,
                           change && change->kind == MANIFEST_DIRECTORY ? change->mode : 0755);
}

static void add_fetched_to_journal(struct workspace_pull *pull, const struct file_change *change,
                                   struct slice path, bool exists, json_t *made)
{
    const struct path_buffer source = locate_fetched(change);

    make_directories(pull, path_parent(path), made);
    journal_replace(&pull->journal, path, exists,
                    &(struct fetched_file){source.text, change->kind, change->digest});
}

/*
 * If the host has a file where the guest has a directory, the whole directory goes beside that
 * file.
 */
static void record_conflict(struct workspace_pull *pull, const struct file_change *change,
                            json_t *made)
{
    const struct slice obstruction = find_obstruction(pull, change->path);
    const struct slice displaced = obstruction.size > 0 ? obstruction : change->path;
    char suffix[64], remark[PATH_MAX + 64];

    if (change->kind == MANIFEST_DIRECTORY)
        return;
    if (change->kind == MANIFEST_ABSENT) {
        report_add(&pull->report, REPORT_CONFLICT, change->path,
                   "deleted there and changed here, so it stays");
        return;
    }
    TEXT_FORMAT(suffix, "from-%s", pull->session->id);

    const struct path_buffer beside =
        path_join(local_file_name_beside(folder_of(pull)->directory, displaced, suffix).text,
                  path_below(change->path, displaced));
    add_fetched_to_journal(pull, change, slice_of(beside.text), false, made);
    TEXT_FORMAT(remark, "changed on both sides; the sandbox's is %s", beside.text);
    report_add(&pull->report, REPORT_CONFLICT, change->path, remark);
}

static void record_applied(struct workspace_pull *pull, const struct file_change *change,
                           json_t *made)
{
    const bool had_file = manifest_kind_has_contents(change->host_kind);
    const char *remark = map_find(pull->hold.lockfiles, change->path)
                             ? "a policy names this lockfile, so it governs the next run's installs"
                             : NULL;

    if (manifest_kind_has_contents(change->kind)) {
        add_fetched_to_journal(pull, change, change->path, had_file, made);
        report_add(&pull->report, had_file ? REPORT_CHANGED : REPORT_ADDED, change->path, remark)
            ->size = change->size;
        return;
    }
    if (had_file)
        report_add(&pull->report, REPORT_DELETED, change->path, remark);
    if (change->kind == MANIFEST_DIRECTORY && (had_file || !change->has_children))
        make_directories(pull, change->path, made);
}

static void report_ignored(struct workspace_pull *pull, const struct file_change *change)
{
    const struct file_change *above =
        change_list_find(&pull->changes.files, path_parent(change->path));
    char shown[PATH_MAX + 1];

    TEXT_FORMAT(shown, "%s%s", change->path.data, change->kind == MANIFEST_DIRECTORY ? "/" : "");
    if ((!above || above->outcome != OUTCOME_IGNORED) &&
        (change->kind != MANIFEST_DIRECTORY || change->has_children))
        report_add(&pull->report, REPORT_IGNORED, slice_of(shown), NULL);
}

static void add_removals(struct workspace_pull *pull)
{
    for (size_t i = pull->changes.files.count; i-- > 0;) {
        const struct file_change *change = &pull->changes.files.all[i];
        if (change->outcome != OUTCOME_APPLIED)
            continue;
        if (change->host_kind == MANIFEST_DIRECTORY)
            journal_remove_directory(&pull->journal, change->path, change->host_mode);
        else if (manifest_kind_has_contents(change->host_kind) &&
                 !manifest_kind_has_contents(change->kind))
            journal_replace(&pull->journal, change->path, true, NULL);
    }
}

static void record_outcome(struct workspace_pull *pull, const struct file_change *change,
                           json_t *made)
{
    switch (change->outcome) {
    case OUTCOME_APPLIED:
        record_applied(pull, change, made);
        break;
    case OUTCOME_CONFLICT:
        record_conflict(pull, change, made);
        break;
    case OUTCOME_HELD:
        report_add(&pull->report, REPORT_WITHHELD, change->path, change->reason);
        json_object_del(pull->held_in_commits, change->path.data);
        pull->leaves_work = true;
        break;
    case OUTCOME_IGNORED:
        report_ignored(pull, change);
        break;
    case OUTCOME_UNREADABLE:
        report_add(&pull->report, REPORT_UNREADABLE, change->path,
                   "the sandbox cannot read it, or it is too deep");
        pull->leaves_work = true;
        break;
    case OUTCOME_WAITING:
        if (change->kind != MANIFEST_ABSENT || manifest_kind_has_contents(change->base.kind))
            report_add(&pull->report, REPORT_WAITING, change->path, NULL);
        pull->leaves_work |= change->kind != MANIFEST_ABSENT;
        break;
    case OUTCOME_VANISHED:
        pull->leaves_work = true;
        break;
    default:
        break;
    }
}

void files_record_outcomes(struct workspace_pull *pull)
{
    CLEANUP(json_release) json_t *made = json_object();
    const char *path;
    json_t *reason;

    add_removals(pull);
    CHANGES_EACH(change, &pull->changes.files)
        record_outcome(pull, change, made);
    json_object_foreach(pull->held_in_commits, path, reason)
        report_add(&pull->report, REPORT_WITHHELD, slice_of(path), json_string_value(reason));
    INCOMING_EACH(incoming, pull)
        if (incoming->new_repository[0])
            make_directories(pull, slice_of(incoming->repository.path), made);
}

/*
 * After a conflict the guest's version becomes the baseline, so the host's counts as a later
 * change.
 */
void files_edit_baseline(const struct workspace_pull *pull, struct buffer *edits)
{
    CHANGES_EACH(change, &pull->changes.files) {
        const struct baseline_edit edit = {change->path,
                                           {change->stamp, .digest = change->digest,
                                            .mode = change->mode, .kind = change->kind,
                                            .host_has_copy = true}};
        if (change->outcome == OUTCOME_AGREED || change->outcome == OUTCOME_APPLIED ||
            change->outcome == OUTCOME_CONFLICT)
            buffer_add(edits, SLICE_OF_OBJECT(edit));
    }
}
