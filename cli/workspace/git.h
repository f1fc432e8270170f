/* Asking the folder's own git, and what of a repository may cross to a sandbox and back. */
#pragma once

#include "cli/workspace/workspace.h"

/* Sets `has_repository`, `scratch_repository` and `guarded`. */
MUST_CHECK int git_examine(struct workspace *workspace, struct error *error);

/* Adds to `guarded`. `below` is "", or a repository's directory with a slash after it. */
MUST_CHECK int git_find_guarded(struct workspace *workspace, const char *below,
                                struct error *error);

/* Both add paths with a NUL after each. */
MUST_CHECK int git_list_files(const struct workspace *workspace, const char *below,
                              struct buffer *paths, struct error *error);
MUST_CHECK int git_find_ignored(const struct workspace *workspace, struct slice candidates,
                                struct buffer *ignored, struct error *error);

/* A config for the guest's copy, with no credential in it. */
MUST_CHECK int git_write_config(const struct workspace *workspace, struct buffer *text,
                                struct error *error);

/* Whether any component is ".git". */
bool git_is_internal(struct slice path);
/* For such a path: whether it is history, which makes git run nothing. */
bool git_is_history(struct slice path);
