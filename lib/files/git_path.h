/* Classifies a path by the role that it has for git, from its name alone. No I/O. */
#pragma once

#include "lib/base/slice.h"

enum git_path_kind {
    GIT_OUTSIDE,    /* no component is ".git" */
    GIT_TOP,        /* ".git" itself: a directory, or a file that points to one */
    GIT_OBJECT,     /* a loose object, a pack or a pack's index */
    GIT_LFS_OBJECT, /* a large file stored by git-lfs */
    GIT_REF,        /* HEAD, a ref, a table of refs, the stash's log, or `shallow` */
    GIT_INDEX,
    GIT_OPERATION, /* the state of an unfinished merge, rebase or similar */
    GIT_SCRATCH,   /* no user data, and never executed: logs, locks, caches, samples */
    GIT_CONFIG,
    GIT_HOOK,
    GIT_OTHER, /* not known to be harmless */
};

enum git_path_kind git_path_classify(struct slice path);

/* Classifies a path relative to a git directory, such as "refs/heads/main". */
enum git_path_kind git_path_classify_inner(struct slice inner);

/*
 * Splits at the first ".git" component, ignoring case, or returns false if there is none. Either
 * part may be empty.
 */
bool git_path_split(struct slice path, struct slice *work_tree, struct slice *inner);
