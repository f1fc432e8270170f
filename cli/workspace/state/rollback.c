/* Rolls back a journal: an interrupted one, or the latest one on request. See journal.h. */
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "cli/workspace/base/report.h"
#include "cli/workspace/git/move.h"
#include "cli/workspace/state/journal_format.h"
#include "lib/base/file.h"
#include "lib/base/log.h"

#define BESIDE_SUFFIX "before-pull"

struct journal_rollback {
    const struct host_folder *folder;
    const char *journal;
    json_t *metadata;
    struct change_report *report;
    bool has_undone_files, has_unrestored_files;
};

static void report_step(struct journal_rollback *rollback, const struct journal_step *step,
                        enum report_kind kind, const char *remark)
{
    if (rollback->report && step->root != ROOT_STATE)
        report_add(rollback->report, kind, step->path, remark);
}

static bool is_as_written(const struct journal_step *step, const struct local_file *current)
{
    return current->kind == step->new_kind && digest_equal(&current->digest, &step->new_digest);
}

/* Keeps the pulled file in the journal, because it may be the only copy of the guest's work. */
static int move_to_undone(struct journal_rollback *rollback, int root,
                          const struct journal_step *step)
{
    const struct host_folder *folder = rollback->folder;
    const char *directory = step->root == ROOT_FOLDER ? "undone" : "other/undone";
    const struct path_buffer kept =
        path_join(path_join(rollback->journal, slice_of(directory)).text, step->path);
    CLEANUP(fd_close)
    int parent = path_make_directories(folder->state, path_parent(slice_of(kept.text)),
                                       folder->owner, folder->group);

    folder_remove(folder, kept.text); /* an interrupted rollback may have left a copy */
    rollback->has_undone_files |= step->root == ROOT_FOLDER;
    return parent < 0 ? parent
                      : local_file_move((struct file_location){root, step->path},
                                        (struct file_location){folder->state, slice_of(kept.text)});
}

static void restore_saved(struct journal_rollback *rollback, int root,
                          const struct journal_step *step, struct slice saved, bool is_in_the_way)
{
    const struct host_folder *folder = rollback->folder;
    const struct path_buffer path = is_in_the_way
                                        ? local_file_name_beside(root, step->path, BESIDE_SUFFIX)
                                        : path_join("", step->path);
    CLEANUP(fd_close)
    int parent = path_make_directories(root, path_parent(step->path), folder->owner, folder->group);
    char remark[NAME_MAX + 64];

    if (parent < 0 || local_file_move((struct file_location){folder->state, saved},
                                      (struct file_location){root, slice_of(path.text)}) < 0) {
        rollback->has_unrestored_files = true;
        report_step(rollback, step, REPORT_CONFLICT, "it cannot be put back");
    } else if (is_in_the_way) {
        TEXT_FORMAT(remark, "changed since the pull, so it stays; the earlier one is %s",
                    path_last(slice_of(path.text)).data);
        report_step(rollback, step, REPORT_CONFLICT, remark);
    } else {
        report_step(rollback, step, REPORT_RESTORED, NULL);
    }
}

static int revert_replacement(struct journal_rollback *rollback, int root,
                              const struct journal_step *step)
{
    const struct path_buffer saved = step_locate_saved(rollback->journal, step);
    const struct local_file old = local_file_examine(rollback->folder->state, slice_of(saved.text));
    const struct local_file current = local_file_examine(root, step->path);
    bool is_in_the_way = current.kind != MANIFEST_ABSENT;

    /* The step was never applied, or has been reverted already. */
    if (step->had_old && old.kind == MANIFEST_ABSENT)
        return 0;
    /*
     * Restore the session even if a push has changed it since. Otherwise the work would still count
     * as pulled.
     */
    if (is_in_the_way && (step->root == ROOT_STATE || is_as_written(step, &current))) {
        const int status = move_to_undone(rollback, root, step);
        if (status < 0)
            return status;
        is_in_the_way = false;
        if (!step->had_old)
            report_step(rollback, step, REPORT_REMOVED, NULL);
    } else if (is_in_the_way && !step->had_old) {
        report_step(rollback, step, REPORT_CONFLICT, "changed since the pull, so it stays");
    }

    const bool is_there_already =
        is_in_the_way && current.kind == old.kind && digest_equal(&current.digest, &old.digest);
    if (step->had_old && !is_there_already)
        restore_saved(rollback, root, step, slice_of(saved.text), is_in_the_way);
    return 0;
}

static int revert_new_repository(struct journal_rollback *rollback, int root,
                                 const struct journal_step *step)
{
    const struct host_folder *folder = rollback->folder;
    struct digest digest;

    if (local_file_kind(root, step->path) != MANIFEST_DIRECTORY)
        return 0;
    if (journal_digest_refs(folder, path_join(folder->path, step->path).text, &digest,
                            &(struct error){0}) < 0 ||
        !digest_equal(&digest, &step->new_digest)) {
        report_step(rollback, step, REPORT_CONFLICT,
                    "its refs have changed since the pull, so it stays");
        return 0;
    }
    report_step(rollback, step, REPORT_REMOVED, NULL);
    return move_to_undone(rollback, root, step);
}

static int revert_step(struct journal_rollback *rollback, const struct journal_step *step)
{
    const struct host_folder *folder = rollback->folder;
    CLEANUP(fd_close) int root = step_open_root(folder, rollback->metadata, step->root);
    CLEANUP(fd_close)
    int parent = path_open(root, path_parent(step->path), O_PATH | O_DIRECTORY, 0);
    CLEANUP(fd_close) int made = -1;

    if (parent >= 0)
        ignore_result(directory_remove(parent, LOCAL_FILE_TEMPORARY));
    switch (step->action) {
    case STEP_REPLACE:
        return revert_replacement(rollback, root, step);
    case STEP_ADD_REPOSITORY:
        return revert_new_repository(rollback, root, step);
    case STEP_MAKE_DIRECTORY:
        unlinkat(parent, path_join("", path_last(step->path)).text, AT_REMOVEDIR);
        return 0;
    case STEP_REMOVE_DIRECTORY:
        if (local_file_kind(root, step->path) == MANIFEST_ABSENT &&
            (made = path_make_directories(root, step->path, folder->owner, folder->group)) >= 0)
            fchmod(made, step->mode | S_IRWXU);
        return 0;
    }
    return 0;
}

static int revert_steps(struct journal_rollback *rollback, struct error *error)
{
    CLEANUP(buffer_free)
    struct buffer stored = BUFFER_UP_TO(4 * PATH_LIST_MAX), starts = BUFFER_UP_TO(PATH_LIST_MAX);
    const struct path_buffer path = path_join(rollback->journal, SLICE("steps"));
    CLEANUP(fd_close)
    int file = path_open(rollback->folder->state, slice_of(path.text), O_RDONLY, 0);
    struct journal_step step;

    if (file < 0 || fd_read_all(file, &stored) < 0)
        return FAIL_ERRNO(error, "cannot read %s/%s", rollback->folder->state_path, path.text);
    for (struct slice rest = buffer_slice(&stored), start = rest; step_read(&rest, &step);
         start = rest)
        buffer_add(&starts, SLICE_OF_OBJECT(start));
    if (starts.failed)
        return FAIL_MEMORY(error);

    struct slice *all = (void *)starts.storage;
    for (size_t i = buffer_size(&starts) / sizeof(*all); i-- > 0 && step_read(&all[i], &step);) {
        const int status = revert_step(rollback, &step);
        if (status < 0)
            return FAIL_CAUSE(error, status, "cannot take %.400s out",
                              path_join("", step.path).text);
    }
    return 0;
}

static int revert_moves(struct journal_rollback *rollback, struct error *error)
{
    const struct host_folder *folder = rollback->folder;
    const char *work_tree;
    json_t *move;

    json_object_foreach(json_object_get(rollback->metadata, "moves"), work_tree, move) {
        const struct git_context git = git_at_top(folder, work_tree);
        if (work_tree[0] &&
            local_file_kind(folder->directory,
                            slice_of(path_join(work_tree, SLICE(".git")).text)) == MANIFEST_ABSENT)
            continue;

        const int status = move_revert(&git, move, "postern: undo", error);
        if (status < 0)
            return status;
        if (rollback->report && status > 0)
            report_note(rollback->report,
                        "%s%sa branch or HEAD has moved on since the pull, and stays where it is",
                        work_tree, work_tree[0] ? ": " : "");
        else if (rollback->report)
            report_note(rollback->report, "%s%sHEAD, the index and the branches are as they were",
                        work_tree, work_tree[0] ? ": " : "");
    }
    return 0;
}

/* After an interrupted pull the work is still in the sandbox, so that journal can be deleted. */
static int finish_rollback(struct journal_rollback *rollback, struct error *error)
{
    const struct host_folder *folder = rollback->folder;
    char name[64];

    syncfs(folder->directory);
    if (strcmp(rollback->journal, JOURNAL_PENDING) == 0 && !rollback->has_unrestored_files) {
        folder_remove(folder, JOURNAL_PENDING "/journal.json");
        folder_remove(folder, JOURNAL_PENDING);
        return 0;
    }
    TEXT_FORMAT(name, JOURNALS "/%020" PRIu64 JOURNAL_UNDONE_SUFFIX, clock_wall_us());
    if (renameat(folder->state, rollback->journal, folder->state, name) < 0)
        return FAIL_ERRNO(error, "cannot write to %s", folder->state_path);
    if (rollback->report && rollback->has_undone_files)
        report_note(rollback->report, "the sandbox's versions are kept in %s/%s/undone",
                    folder->state_path, name);
    if (rollback->has_unrestored_files)
        log_line("what could not be put back is in %s/%s/before", folder->state_path, name);
    return 0;
}

int journal_roll_back(const struct host_folder *folder, const char *journal,
                      struct change_report *report, struct error *error)
{
    struct journal_rollback rollback = {folder, journal, .report = report};
    int status = folder_read_json(folder, path_join(journal, SLICE("journal.json")).text,
                                  &rollback.metadata, error);

    /* journal.json is written last, so without it no step has been applied. */
    if (status == -ENOENT) {
        folder_remove(folder, journal);
        return 0;
    }
    if (status == 0 && json_count(rollback.metadata, "format") != JOURNAL_FORMAT)
        status = FAIL(error, -ENOTSUP, "a newer Postern made that pull; upgrade this one");
    if (status == 0 && report) {
        TEXT_COPY(report->sandbox, slice_of(json_text(rollback.metadata, "sandbox")));
        TEXT_COPY(report->sandbox_id, slice_of(json_text(rollback.metadata, "sandbox_id")));
    }
    if (status == 0)
        status = revert_moves(&rollback, error);
    if (status == 0)
        status = revert_steps(&rollback, error);
    if (status == 0)
        status = finish_rollback(&rollback, error);
    json_decref(rollback.metadata);
    return status;
}

static int roll_back_with_signals_blocked(const struct host_folder *folder, const char *journal,
                                          struct change_report *report, struct error *error)
{
    sigset_t all, before;

    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);

    const int status = journal_roll_back(folder, journal, report, error);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return status;
}

int journal_recover(const struct host_folder *folder, struct error *error)
{
    const bool was_undoing =
        local_file_kind(folder->state, SLICE(JOURNAL_UNDOING)) != MANIFEST_ABSENT;

    if (!was_undoing && local_file_kind(folder->state, SLICE(JOURNAL_PENDING)) == MANIFEST_ABSENT)
        return 0;

    CLEANUP(report_release) struct change_report report = report_new();
    if (roll_back_with_signals_blocked(folder, was_undoing ? JOURNAL_UNDOING : JOURNAL_PENDING,
                                       &report, error) < 0)
        return FAIL_CONTEXT(error, -EIO, "cannot roll back an interrupted pull into %s",
                            folder->path);
    log_line(
        was_undoing
            ? "finished an undo in %s that was interrupted"
            : "rolled back a pull into %s that was interrupted; the work is still in its sandbox",
        folder->path);
    if (report.counts[REPORT_CONFLICT] > 0)
        report_print(&report, "rolled back");
    return 1;
}

int journal_undo(const struct host_folder *folder, struct change_report *report,
                 struct error *error)
{
    CLEANUP(fd_close) int journals = path_open(folder->state, SLICE(JOURNALS), O_DIRECTORY, 0);
    CLEANUP(listing_free) struct directory_listing names = {0};
    const char *latest = NULL;
    uint64_t time_us;

    ignore_result(directory_list(journals, "", &names));
    for (size_t i = 0; i < names.count; i++)
        if (slice_to_number(slice_of(names.names[i]), 10, INT64_MAX, &time_us) == 0)
            latest = names.names[i];
    if (!latest)
        return FAIL(error, -ENOENT, "no pull into %s is left to undo", folder->path);
    if (renameat(journals, latest, folder->state, JOURNAL_UNDOING) < 0)
        return FAIL_ERRNO(error, "cannot write to %s", folder->state_path);
    return roll_back_with_signals_blocked(folder, JOURNAL_UNDOING, report, error);
}
