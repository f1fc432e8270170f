/* What a path is to git, judged by its name alone. */
#pragma once

#include "lib/base/slice.h"

enum git_part {
    GIT_OUTSIDE,    /* no component is ".git" */
    GIT_TOP,        /* ".git" itself: a directory, or a file that says where that is */
    GIT_OBJECT,     /* a loose object, a pack or a pack's index */
    GIT_LFS_OBJECT, /* a large file that git-lfs has stored */
    GIT_REF,        /* HEAD, a ref or a table of them, the stash's log, or `shallow` */
    GIT_INDEX,
    GIT_OPERATION, /* the state of a merge, a rebase or the like that is half done */
    GIT_SCRATCH,   /* holds no work and makes git run nothing: logs, locks, caches, samples */
    GIT_CONFIG,
    GIT_HOOK,
    GIT_OTHER, /* not known to be harmless */
};

enum git_part git_path_classify(struct slice path);

/* For a path that starts inside a git directory, such as "refs/heads/main". */
enum git_part git_path_classify_inner(struct slice inner);

/* Splits around the first ".git" component, in any letter case. Either part may be empty. */
bool git_path_split(struct slice path, struct slice *work_tree, struct slice *inner);
