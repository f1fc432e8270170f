/*
 * Changes a folder in a way that can be undone. The journal writes all its steps to disk before it
 * applies the first. A file that a step replaces is moved into the journal, and not deleted.
 *
 * In the state directory, a journal is pulls/pending/ while it is applied, and pulls/TIME/
 * afterwards. An undo renames it to pulls/undoing/, and then to pulls/TIME.undone/. It holds:
 *
 *     steps          the changes to files and directories, in order
 *     journal.json   the changes to repositories, and the root directories of the steps
 *     before/        the folder's replaced files, under their own paths
 *     other/N/       the same for root directory N
 *     undone/        the files that an undo removed from the folder
 *
 * A rollback checks the actual files at each step. So it can start from any point, and can itself
 * be interrupted.
 */
#pragma once

#include "cli/workspace/base/folder.h"
#include "cli/workspace/base/local_file.h"

struct pull_journal {
    const struct host_folder *folder;
    struct buffer steps;
    size_t step_count;
    json_t *metadata;
    bool changes_folder; /* a step or a move affects more than the state directory */
};

struct pull_journal journal_new(const struct host_folder *folder, const char *sandbox_name,
                                const char *sandbox_id);
void journal_release(struct pull_journal *journal);

/* A new version of a file. The journal moves it from `source`, in the state directory. */
struct fetched_file {
    const char *source;
    enum manifest_kind kind;
    struct digest digest;
};

/* Adds a step that replaces `path` in the folder. `fetched` is NULL for a deletion. */
void journal_replace(struct pull_journal *journal, struct slice path, bool exists,
                     const struct fetched_file *fetched);
/* Like journal_replace(), but below the absolute path of a git directory or the state directory. */
void journal_replace_in(struct pull_journal *journal, const char *directory, struct slice path,
                        const struct fetched_file *fetched);
void journal_make_directory(struct pull_journal *journal, struct slice path, unsigned mode);
/* The step does nothing if the directory is not empty by then. */
void journal_remove_directory(struct pull_journal *journal, struct slice path, unsigned mode);
/* Adds a step that installs the git directory `source` as `work_tree`/.git. */
MUST_CHECK int journal_add_repository(struct pull_journal *journal, const char *work_tree,
                                      const char *source, struct error *error);
/*
 * Adds a move for the repository at `work_tree`. Takes ownership of `move`, which comes from
 * move_to_json() and may be NULL.
 */
void journal_move(struct pull_journal *journal, const char *work_tree, json_t *move);

/* Applies every step and move, or rolls all of them back on failure. Blocks signals meanwhile. */
MUST_CHECK int journal_apply(struct pull_journal *journal, struct error *error);

/* Rolls back an interrupted journal, and tells the user. Returns 1 if there was one. */
MUST_CHECK int journal_recover(const struct host_folder *folder, struct error *error);

struct change_report;
/* Undoes the latest pull. Fails with -ENOENT if there is none. */
MUST_CHECK int journal_undo(const struct host_folder *folder, struct change_report *report,
                            struct error *error);

/* Deletes every journal's saved copy of `path`, which is in the state directory. */
void journal_forget_state(const struct host_folder *folder, const char *path);
