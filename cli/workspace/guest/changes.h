/* What a guest has changed: where its list of files differs from the baseline. */
#pragma once

#include "cli/workspace/hold/hold.h"
#include "cli/workspace/state/baseline.h"
#include "cli/workspace/state/session.h"

/* What a pull does about one. */
enum change_outcome {
    OUTCOME_UNDECIDED,
    OUTCOME_AGREED,   /* nothing: the host has the same, or the guest's is as it was */
    OUTCOME_APPLIED,  /* the host's is replaced, added or deleted */
    OUTCOME_CONFLICT, /* the host's stays, and the guest's goes beside it */
    OUTCOME_HELD,
    OUTCOME_IGNORED,
    OUTCOME_UNREADABLE,
    OUTCOME_WAITING,   /* its repository's HEAD cannot move, so it stays in the guest */
    OUTCOME_COMMITTED, /* the same, but the guest's commit has it, and has come */
    OUTCOME_VANISHED,  /* since it was listed */
};

struct file_change {
    struct slice path; /* which is terminated too */
    /* The guest's. A pipe or the like counts as MANIFEST_ABSENT. */
    enum manifest_kind kind;
    unsigned mode;
    uint64_t size, stamp;
    struct baseline_entry base;
    bool has_children;
    bool is_changed; /* false only for git's own files, which are all listed */

    /* For pull.c. */
    enum change_outcome outcome;
    const char *reason;           /* for holding it */
    struct digest digest;         /* of what has come */
    enum manifest_kind host_kind; /* when the outcome was decided */
    unsigned host_mode;
};

struct change_list {
    struct buffer storage;
    struct file_change *all; /* in the order of path_compare() */
    size_t count;
};

struct guest_changes {
    struct change_list files;
    struct change_list
        git_files; /* without those of git's scratch files, nor objects that the host has */
    uint64_t fingerprint;
    size_t paths_size;
};

/* With `wants_all_objects`, the host is not taken to have any. `hold` may be NULL. */
MUST_CHECK int changes_find(struct guest_changes *changes, const struct workspace_session *session,
                            struct hold_rules *hold, bool wants_all_objects, struct error *error);
void changes_release(struct guest_changes *changes);

struct file_change *change_list_find(const struct change_list *list, struct slice path);
/* Those that are at or below the path. The result borrows them. */
struct change_list change_list_within(const struct change_list *list, struct slice top);

#define CHANGES_EACH(each, list)                                                                   \
    for (struct file_change * (each) = (list)->all;                                                \
         (each) && (each) < (list)->all + (list)->count; (each)++)
