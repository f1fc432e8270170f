/*
 * Pulls a guest's changes into the host's folder, in two phases.
 *
 * pull_plan() fetches what it needs into the state directory, and decides from the fetched files
 * and the folder's current contents. It does not change the folder, so a refusal is harmless.
 * pull_apply() then adds the guest's commits under refs/postern/, and makes every other change
 * through one journal. Planning has these stages:
 *
 *     history.c         fetches each changed repository, and plans its HEAD and index
 *     files.c           decides each file's outcome
 *     checkouts.c       keeps each HEAD, its index and its files consistent
 *     refs.c            plans the other branches and the tags
 *     git_directory.c   holds hooks and config
 */
#pragma once

#include "cli/workspace/base/report.h"
#include "cli/workspace/git/move.h"
#include "cli/workspace/guest/mirror.h"
#include "cli/workspace/state/journal.h"
#include "lib/base/list.h"

/* In the state directory: the guest's changed files, under their workspace paths. */
#define PULL_FETCHED_DIRECTORY "scratch/arrived"

/* A guest repository that has changed. */
struct incoming_repository {
    struct list link;
    struct workspace_pull *pull;
    struct git_mirror mirror;
    struct git_repository repository; /* the host's repository */
    /* if the host has none: a new work tree in the state directory */
    char new_repository[64];
    json_t *record; /* the repository's record for the session */

    struct git_state host;
    struct git_checkout source;  /* the guest's checkout, with the host's object ids */
    struct git_oid index_commit; /* the guest's index as a commit, if it has changed */
    json_t *changed_refs;        /* guest ref name -> object, with the host's object ids */

    struct git_move move;
    json_t *postern_refs;    /* ref name under refs/postern/ -> object */
    bool needs_another_pull; /* some of its changes were not applied */
};

struct workspace_pull {
    struct workspace_session *session;
    struct hold_rules hold;
    struct guest_changes changes;
    struct list incoming;    /* outer repositories first */
    json_t *held_in_commits; /* path -> reason */
    json_t *held_blob_cache; /* "MODE BLOB PATH" -> whether that blob is held */
    struct pull_journal journal;
    struct change_report report;
    bool leaves_work; /* some work is still only in the sandbox, which must be kept */
};

#define INCOMING_EACH(each, pull)                                                                  \
    for (struct incoming_repository * (each) = incoming_after(pull, NULL); (each);                 \
         (each) = incoming_after(pull, each))

static inline struct incoming_repository *incoming_after(const struct workspace_pull *pull,
                                                         const struct incoming_repository *previous)
{
    struct list *link =
        previous ? list_after(&pull->incoming, &previous->link) : list_first(&pull->incoming);
    return link ? CONTAINER_OF(link, struct incoming_repository, link) : NULL;
}

/*
 * `policy_files` is described in hold/policy_files.h. The caller releases `pull`, even on failure.
 */
MUST_CHECK int pull_plan(struct workspace_pull *pull, struct workspace_session *session,
                         const json_t *policy_files, struct error *error);
/* Applies a planned pull, and updates the session. Work tree changes are all or nothing. */
MUST_CHECK int pull_apply(struct workspace_pull *pull, struct error *error);
/* Writes a planned pull's changes to `output`, as a patch or with `is_stat` as a diffstat. */
MUST_CHECK int pull_write_diff(const struct workspace_pull *pull, bool is_stat, bool has_binary,
                               int output, struct error *error);
void pull_release(struct workspace_pull *pull);

/* history.c. Fails with -ENODATA if git refuses the guest's objects. */
MUST_CHECK int history_fetch(struct workspace_pull *pull, struct error *error);
/* Returns 1 if a commit between `old` and `tip` changes a held file, and otherwise 0. */
MUST_CHECK int history_has_held_file(struct incoming_repository *incoming,
                                     const struct git_oid *old, const struct git_oid *tip,
                                     struct error *error);
/* Copies the objects that the plan needs from the store to the host's repository. */
MUST_CHECK int history_copy_objects(const struct incoming_repository *incoming,
                                    struct error *error);
/* Records the new common base of both sides in the session, which is not yet saved. */
void history_update_record(const struct incoming_repository *incoming);
void history_release(struct incoming_repository *incoming);

/* files.c */
MUST_CHECK int files_mark_ignored(struct workspace_pull *pull, struct error *error);
/* Fetches the changed files, and sets each change's outcome. */
MUST_CHECK int files_decide(struct workspace_pull *pull, struct error *error);
/* Adds each file's outcome to the journal and the report. */
void files_record_outcomes(struct workspace_pull *pull);
/* Appends a struct baseline_edit to `edits` for each change that the pull has dealt with. */
void files_edit_baseline(const struct workspace_pull *pull, struct buffer *edits);

/* checkouts.c */
void checkouts_keep_together(struct workspace_pull *pull);

/* refs.c */
MUST_CHECK int refs_plan(struct incoming_repository *incoming, struct error *error);
/* Writes `incoming->postern_refs` to the host's repository. An undo does not revert these. */
MUST_CHECK int refs_write_postern_refs(const struct incoming_repository *incoming,
                                       struct error *error);

/* git_directory.c */
MUST_CHECK int git_directories_plan(struct workspace_pull *pull, struct error *error);
void git_directories_edit_baseline(const struct workspace_pull *pull, struct buffer *edits);
