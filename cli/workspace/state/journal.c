#include "cli/workspace/state/journal.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "cli/workspace/git/move.h"
#include "cli/workspace/state/journal_format.h"
#include "lib/base/file.h"

#define STEPS_SIZE_MAX (4 * PATH_LIST_MAX)
#define KEPT_US ((uint64_t)90 * 86400 * 1000000)

enum {
    KEPT_COUNT = 20,      /* the newest journals are kept regardless of age */
    FEW_STEPS_MAX = 1000, /* above this, one syncfs() is faster than an fsync() for each file */
};

struct pull_journal journal_new(const struct host_folder *folder, const char *sandbox_name,
                                const char *sandbox_id)
{
    return (struct pull_journal){folder, BUFFER_UP_TO(STEPS_SIZE_MAX),
                                 .metadata = json_pack("{si ss ss s[] s{}}", "format",
                                                       JOURNAL_FORMAT, "sandbox", sandbox_name,
                                                       "sandbox_id", sandbox_id, "roots", "moves")};
}

void journal_release(struct pull_journal *journal)
{
    buffer_free(&journal->steps);
    json_release(&journal->metadata);
}

static void add_step(struct pull_journal *journal, struct journal_step step,
                     const struct fetched_file *fetched)
{
    step.new_kind = fetched ? fetched->kind : MANIFEST_ABSENT;
    if (fetched) {
        step.new_digest = fetched->digest;
        step.source = slice_of(fetched->source);
    }
    step_write(&step, &journal->steps);
    journal->step_count++;
    journal->changes_folder |= step.root != ROOT_STATE;
}

void journal_replace(struct pull_journal *journal, struct slice path, bool exists,
                     const struct fetched_file *fetched)
{
    add_step(journal,
             (struct journal_step){STEP_REPLACE, ROOT_FOLDER, .had_old = exists, .path = path},
             fetched);
}

static unsigned list_root(struct pull_journal *journal, const char *directory)
{
    json_t *roots = json_object_get(journal->metadata, "roots");
    size_t index = 0;

    while (index < json_array_size(roots) &&
           !slice_is(json_slice(json_array_get(roots, index)), directory))
        index++;
    if (index == json_array_size(roots))
        json_array_append_new(roots, json_bytes(slice_of(directory)));
    return ROOT_FIRST_LISTED + (unsigned)index;
}

void journal_replace_in(struct pull_journal *journal, const char *directory, struct slice path,
                        const struct fetched_file *fetched)
{
    const struct host_folder *folder = journal->folder;
    struct journal_step step = {STEP_REPLACE, ROOT_STATE, .path = path};
    struct path_buffer in_folder;

    if (strcmp(directory, folder->state_path) == 0) {
        step.root = ROOT_STATE;
    } else if (path_is_within(slice_of(directory), slice_of(folder->path))) {
        in_folder = path_join(path_below(slice_of(directory), slice_of(folder->path)).data, path);
        step.root = ROOT_FOLDER;
        step.path = slice_of(in_folder.text);
    } else {
        step.root = list_root(journal, directory);
    }

    CLEANUP(fd_close) int root = step_open_root(folder, journal->metadata, step.root);
    step.had_old = local_file_kind(root, step.path) != MANIFEST_ABSENT;
    if (step.had_old || fetched)
        add_step(journal, step, fetched);
}

void journal_make_directory(struct pull_journal *journal, struct slice path, unsigned mode)
{
    add_step(journal, (struct journal_step){STEP_MAKE_DIRECTORY, ROOT_FOLDER, mode, .path = path},
             NULL);
}

void journal_remove_directory(struct pull_journal *journal, struct slice path, unsigned mode)
{
    add_step(journal, (struct journal_step){STEP_REMOVE_DIRECTORY, ROOT_FOLDER, mode, .path = path},
             NULL);
}

int journal_add_repository(struct pull_journal *journal, const char *work_tree, const char *source,
                           struct error *error)
{
    const struct path_buffer path = path_join(work_tree, SLICE(".git"));
    struct fetched_file fetched = {source, .kind = MANIFEST_DIRECTORY};

    if (journal_digest_refs(journal->folder, folder_locate(journal->folder, source).text,
                            &fetched.digest, error) < 0)
        return -EIO;
    add_step(journal,
             (struct journal_step){STEP_ADD_REPOSITORY, ROOT_FOLDER, .path = slice_of(path.text)},
             &fetched);
    return 0;
}

void journal_move(struct pull_journal *journal, const char *work_tree, json_t *move)
{
    if (!move)
        return;
    map_put(json_object_get(journal->metadata, "moves"), slice_of(work_tree), move);
    journal->changes_folder = true;
}

/* Syncs the new files and the journal to disk before any old file is moved. */
static int write_journal(const struct pull_journal *journal, struct error *error)
{
    const struct host_folder *folder = journal->folder;
    struct slice rest = buffer_slice(&journal->steps);
    int status = 0;

    if (journal->steps.failed)
        return FAIL_MEMORY(error);
    if (folder_write(folder, JOURNAL_PENDING "/steps", rest, error) < 0)
        return -EIO;
    if (journal->step_count > FEW_STEPS_MAX && syncfs(folder->state) < 0)
        status = errno_code();
    for (struct journal_step step;
         journal->step_count <= FEW_STEPS_MAX && status == 0 && step_read(&rest, &step);)
        if (step.source.size > 0)
            status = local_file_sync(folder->state, step.source);
    if (status == 0)
        status = local_file_sync(folder->state, SLICE(JOURNAL_PENDING "/steps"));
    if (status < 0)
        return FAIL_CAUSE(error, status, "cannot write to %s", folder->state_path);
    return folder_write_json(folder, JOURNAL_PENDING "/journal.json", journal->metadata, error);
}

static int make_directory(const struct host_folder *folder, int root,
                          const struct journal_step *step)
{
    CLEANUP(fd_close)
    int made = path_make_directories(root, step->path, folder->owner, folder->group);

    if (made < 0)
        return made;
    return fchmod(made, step->mode | S_IRWXU) < 0 ? errno_code() : 0;
}

static int remove_directory(int root, const struct journal_step *step)
{
    CLEANUP(fd_close)
    int parent = path_open(root, path_parent(step->path), O_PATH | O_DIRECTORY, 0);

    unlinkat(parent, path_join("", path_last(step->path)).text, AT_REMOVEDIR);
    return 0;
}

static int replace_file(const struct host_folder *folder, int root, const struct journal_step *step)
{
    const struct file_location target = {root, step->path};
    int status = 0;

    if (step->had_old) {
        const struct path_buffer saved = step_locate_saved(JOURNAL_PENDING, step);
        CLEANUP(fd_close)
        int parent = path_make_directories(folder->state, path_parent(slice_of(saved.text)),
                                           folder->owner, folder->group);
        status = parent < 0 ? parent
                            : local_file_move(target, (struct file_location){folder->state,
                                                                             slice_of(saved.text)});
    }
    if (status < 0 || step->new_kind == MANIFEST_ABSENT)
        return status;

    CLEANUP(fd_close)
    int parent = path_make_directories(root, path_parent(step->path), folder->owner, folder->group);
    return parent < 0
               ? parent
               : local_file_move((struct file_location){folder->state, step->source}, target);
}

static int apply_step(const struct pull_journal *journal, const struct journal_step *step)
{
    CLEANUP(fd_close) int root = step_open_root(journal->folder, journal->metadata, step->root);

    if (root < 0)
        return root;
    switch (step->action) {
    case STEP_MAKE_DIRECTORY:
        return make_directory(journal->folder, root, step);
    case STEP_REMOVE_DIRECTORY:
        return remove_directory(root, step);
    default:
        return replace_file(journal->folder, root, step);
    }
}

static void sync_directories(const struct pull_journal *journal)
{
    struct slice rest = buffer_slice(&journal->steps), synced = SLICE("/");

    if (journal->step_count > FEW_STEPS_MAX) {
        syncfs(journal->folder->directory);
        return;
    }
    for (struct journal_step step; step_read(&rest, &step);) {
        if (step.root == ROOT_FOLDER && !slice_equal(synced, path_parent(step.path))) {
            synced = path_parent(step.path);
            ignore_result(local_file_sync(journal->folder->directory, synced));
        }
    }
}

static int apply_steps(const struct pull_journal *journal, struct error *error)
{
    const struct host_folder *folder = journal->folder;
    struct slice rest = buffer_slice(&journal->steps);
    const char *work_tree;
    json_t *move;
    char reason[128];

    for (struct journal_step step; step_read(&rest, &step);) {
        const int status = apply_step(journal, &step);
        if (status < 0)
            return FAIL_CAUSE(error, status, "cannot write %.400s", path_join("", step.path).text);
    }
    if (rest.size > 0)
        return FAIL(error, -ENAMETOOLONG, "a path is too long or too deep");
    TEXT_FORMAT(reason, "postern: pull from %s", json_text(journal->metadata, "sandbox"));
    json_object_foreach(json_object_get(journal->metadata, "moves"), work_tree, move) {
        const struct git_context git = git_at_top(folder, work_tree);
        if (move_apply(&git, move, reason, error) < 0)
            return -EIO;
    }
    sync_directories(journal);
    return 0;
}

/* Deletes old journals. Returns a time later than every journal's, so that names stay in order. */
static uint64_t prune_journals(const struct host_folder *folder)
{
    CLEANUP(fd_close) int journals = path_open(folder->state, SLICE(JOURNALS), O_DIRECTORY, 0);
    CLEANUP(listing_free) struct directory_listing names = {0};
    const uint64_t now_us = clock_wall_us();
    uint64_t latest_us = 0, time_us;

    ignore_result(directory_list(journals, "", &names));
    for (size_t i = 0; i < names.count; i++) {
        struct slice name = slice_of(names.names[i]);
        slice_strip_suffix(&name, JOURNAL_UNDONE_SUFFIX);
        if (slice_to_number(name, 10, INT64_MAX, &time_us) < 0)
            continue;
        latest_us = MAX(latest_us, time_us);
        if (i + KEPT_COUNT < names.count && time_us + KEPT_US < now_us)
            ignore_result(directory_remove(journals, names.names[i]));
    }
    return MAX(now_us, latest_us + 1);
}

static int commit_journal(const struct host_folder *folder, struct error *error)
{
    char name[64];

    TEXT_FORMAT(name, JOURNALS "/%020" PRIu64, prune_journals(folder));
    if (renameat(folder->state, JOURNAL_PENDING, folder->state, name) < 0)
        return FAIL_ERRNO(error, "cannot write to %s", folder->state_path);
    ignore_result(local_file_sync(folder->state, SLICE(JOURNALS)));
    return 0;
}

int journal_apply(struct pull_journal *journal, struct error *error)
{
    struct error rollback_error;
    sigset_t all, before;

    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);

    int status = write_journal(journal, error);
    if (status == 0)
        status = apply_steps(journal, error);
    if (status == 0)
        status = commit_journal(journal->folder, error);
    if (status < 0 &&
        journal_roll_back(journal->folder, JOURNAL_PENDING, NULL, &rollback_error) < 0) {
        const struct error first = *error;
        error_format(error, "%.350s; nor could that be rolled back yet: %.350s", first.text,
                     rollback_error.text);
    }
    sigprocmask(SIG_SETMASK, &before, NULL);
    return status;
}

void journal_forget_state(const struct host_folder *folder, const char *path)
{
    CLEANUP(fd_close) int journals = path_open(folder->state, SLICE(JOURNALS), O_DIRECTORY, 0);
    CLEANUP(listing_free) struct directory_listing names = {0};
    const struct journal_step step = {.root = ROOT_STATE, .path = slice_of(path)};

    ignore_result(directory_list(journals, "", &names));
    for (size_t i = 0; i < names.count; i++)
        folder_remove(
            folder,
            step_locate_saved(path_join(JOURNALS, slice_of(names.names[i])).text, &step).text);
}
