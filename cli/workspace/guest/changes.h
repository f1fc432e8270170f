/* Finds what a guest has changed, by comparing its list of files with the baseline. */
#pragma once

#include "cli/workspace/hold/hold.h"
#include "cli/workspace/state/baseline.h"
#include "cli/workspace/state/session.h"

/* What a pull does with a change. */
enum change_outcome {
    OUTCOME_UNDECIDED,
    OUTCOME_AGREED,   /* nothing: both sides match, or the guest's contents are unchanged */
    OUTCOME_APPLIED,  /* the host's file is replaced, added or deleted */
    OUTCOME_CONFLICT, /* the host's file stays, and the guest's is saved beside it */
    OUTCOME_HELD,
    OUTCOME_IGNORED,
    OUTCOME_UNREADABLE,
    OUTCOME_WAITING,   /* the file stays in the guest, because its repository's HEAD cannot move */
    OUTCOME_COMMITTED, /* like OUTCOME_WAITING, but a fetched commit contains the file */
    OUTCOME_VANISHED,  /* the file disappeared after it was listed */
};

struct file_change {
    struct slice path; /* also NUL-terminated */
    /* The guest's version. A special file, such as a pipe, counts as MANIFEST_ABSENT. */
    enum manifest_kind kind;
    unsigned mode;
    uint64_t size, stamp;
    struct baseline_entry base;
    bool has_children;
    bool is_changed; /* false only in `git_files`, which also lists unchanged files */

    /* A pull fills in the rest. */
    enum change_outcome outcome;
    const char *reason;           /* why the file is held */
    struct digest digest;         /* of the fetched contents */
    enum manifest_kind host_kind; /* at the time of the decision */
    unsigned host_mode;
};

struct change_list {
    struct buffer storage;
    struct file_change *all; /* sorted by path_compare() */
    size_t count;
};

struct guest_changes {
    struct change_list files;
    struct change_list git_files; /* omits git's temporary files, and objects that the host has */
    uint64_t fingerprint;
    size_t paths_size;
};

/*
 * Lists the guest's files and replaces the contents of `changes`. With `wants_all_objects`, git
 * objects are listed even if the host should have them. `hold` may be NULL.
 */
MUST_CHECK int changes_find(struct guest_changes *changes, const struct workspace_session *session,
                            struct hold_rules *hold, bool wants_all_objects, struct error *error);
void changes_release(struct guest_changes *changes);

struct file_change *change_list_find(const struct change_list *list, struct slice path);
/* Returns the changes at or below `top`, as a view into `list`. */
struct change_list change_list_within(const struct change_list *list, struct slice top);

#define CHANGES_EACH(each, list)                                                                   \
    for (struct file_change * (each) = (list)->all;                                                \
         (each) && (each) < (list)->all + (list)->count; (each)++)
