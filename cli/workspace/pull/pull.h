/*
 * Bringing a guest's changes back to the folder.
 *
 * Planning fetches all that is needed into the folder's state, and decides from what has come and
 * from the folder as it is. It changes nothing, so a refusal leaves the folder as it was. Applying
 * then adds the guest's commits under refs/postern/, and makes every other change through one
 * journal. The stages are:
 *
 *     history.c         fetches each changed repository, and plans its HEAD and index
 *     files.c           decides about each file
 *     checkouts.c       keeps each HEAD, its index and its files together
 *     refs.c            plans the other branches and the tags
 *     git_directory.c   holds hooks and config
 */
#pragma once

#include "cli/workspace/base/report.h"
#include "cli/workspace/git/move.h"
#include "cli/workspace/guest/mirror.h"
#include "cli/workspace/state/journal.h"
#include "lib/base/list.h"

/* In the folder's state: the guest's changed files, under their paths in the folder. */
#define PULL_FETCHED_DIRECTORY "scratch/arrived"

/* One of the guest's repositories that has changed. */
struct incoming_repository {
    struct list link;
    struct workspace_pull *pull;
    struct git_mirror mirror;
    struct git_repository repository; /* the host's */
    char new_repository[64];          /* if the host has none: the work tree of one in the state */
    json_t *record;                   /* in the session */

    struct git_state host;
    struct git_checkout source;  /* the guest's, with the host's object ids */
    struct git_oid index_commit; /* the guest's index as a commit, if it has changed */
    json_t *changed_refs; /* from each of the guest's to its object, with the host's object ids */

    struct git_move move;
    json_t *postern_refs;    /* from each name under refs/postern/ to its object */
    bool needs_another_pull; /* the next pull must look at it again */
};

struct workspace_pull {
    struct workspace_session *session;
    struct hold_rules hold;
    struct guest_changes changes;
    struct list incoming;    /* outer ones first */
    json_t *held_in_commits; /* from each path to the reason */
    json_t *held_blob_cache; /* from "MODE BLOB PATH" to whether that is held */
    struct pull_journal journal;
    struct change_report report;
    bool leaves_work; /* in the sandbox, so that it must be kept */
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

/* `policy_files` is as policy_files.h has it. Release the pull, whatever the result. */
MUST_CHECK int pull_plan(struct workspace_pull *pull, struct workspace_session *session,
                         const json_t *policy_files, struct error *error);
MUST_CHECK int pull_apply(struct workspace_pull *pull, struct error *error);
/* For a planned pull: writes what the guest has changed, as a patch or as counts of lines. */
MUST_CHECK int pull_write_diff(const struct workspace_pull *pull, bool is_stat, bool has_binary,
                               int output, struct error *error);
void pull_release(struct workspace_pull *pull);

/* history.c. It fails with -ENODATA where git refuses what it is to fetch. */
MUST_CHECK int history_fetch(struct workspace_pull *pull, struct error *error);
/* Whether the commits that `tip` would add to a branch at `old` change a file that is held. */
MUST_CHECK int history_has_held_file(struct incoming_repository *incoming,
                                     const struct git_oid *old, const struct git_oid *tip,
                                     struct error *error);
/* Gives the host's repository the objects that the plan needs. */
MUST_CHECK int history_copy_objects(const struct incoming_repository *incoming,
                                    struct error *error);
void history_update_record(const struct incoming_repository *incoming);
void history_release(struct incoming_repository *incoming);

/* files.c */
MUST_CHECK int files_mark_ignored(struct workspace_pull *pull, struct error *error);
MUST_CHECK int files_decide(struct workspace_pull *pull, struct error *error);
/* Adds to the journal and the report. */
void files_record_outcomes(struct workspace_pull *pull);
void files_edit_baseline(const struct workspace_pull *pull, struct buffer *edits);

/* checkouts.c */
void checkouts_keep_together(struct workspace_pull *pull);

/* refs.c */
MUST_CHECK int refs_plan(struct incoming_repository *incoming, struct error *error);
MUST_CHECK int refs_write_postern_refs(const struct incoming_repository *incoming,
                                       struct error *error);

/* git_directory.c */
MUST_CHECK int git_directories_plan(struct workspace_pull *pull, struct error *error);
void git_directories_edit_baseline(const struct workspace_pull *pull, struct buffer *edits);
