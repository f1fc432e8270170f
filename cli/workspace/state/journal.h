/*
 * Changing a folder so that it can be undone. All the steps are written down before the first is
 * taken, and whatever a step replaces is moved into the journal and not deleted.
 *
 * In the folder's state, a journal is pulls/pending/ while it is applied, pulls/TIME/ afterwards,
 * pulls/undoing/ while it is undone, and pulls/TIME.undone/ at last. It holds:
 *
 *     steps          the changes to files and directories, in order
 *     journal.json   the changes to repositories, and the directories that steps start from
 *     before/        what was in the folder, under its own path
 *     other/N/       the same for another of those directories
 *     undone/        what undoing has taken out of the folder
 *
 * Rolling back looks at what is there, so it can start from any point and be interrupted itself.
 */
#pragma once

#include "cli/workspace/base/folder.h"
#include "cli/workspace/base/local_file.h"

struct pull_journal {
    const struct host_folder *folder;
    struct buffer steps;
    size_t step_count;
    json_t *metadata;
    bool changes_folder; /* or one of its repositories, and not only the state */
};

struct pull_journal journal_new(const struct host_folder *folder, const char *sandbox_name,
                                const char *sandbox_id);
void journal_release(struct pull_journal *journal);

/* A new version of a file. `source` is its path in the folder's state, from where it is moved. */
struct fetched_file {
    const char *source;
    enum manifest_kind kind;
    struct digest digest;
};

/* `arrival` is NULL for a deletion. The path is in the folder. */
void journal_replace(struct pull_journal *journal, struct slice path, bool exists,
                     const struct fetched_file *fetched);
/* The same below another directory, whose path is absolute: a git directory or the state. */
void journal_replace_in(struct pull_journal *journal, const char *directory, struct slice path,
                        const struct fetched_file *fetched);
void journal_make_directory(struct pull_journal *journal, struct slice path, unsigned mode);
/* It stays if it is not empty by then. */
void journal_remove_directory(struct pull_journal *journal, struct slice path, unsigned mode);
/* A whole git directory, at the top of `work_tree`. */
MUST_CHECK int journal_add_repository(struct pull_journal *journal, const char *work_tree,
                                      const char *source, struct error *error);
/* Takes what move_to_json() gives, for the repository at that path in the folder. */
void journal_move(struct pull_journal *journal, const char *work_tree, json_t *move);

/* All of it, or after a failure none of it. Signals wait until it is done. */
MUST_CHECK int journal_apply(struct pull_journal *journal, struct error *error);

/* Rolls back one that was interrupted, and says so. Returns 1 if there was one. */
MUST_CHECK int journal_recover(const struct host_folder *folder, struct error *error);

struct change_report;
/* Undoes the latest. Fails with -ENOENT if there is none. */
MUST_CHECK int journal_undo(const struct host_folder *folder, struct change_report *report,
                            struct error *error);

/* Drops the journals' copies of that path in the state. */
void journal_forget_state(const struct host_folder *folder, const char *path);
