/*
 * The git directory that a guest gets for one of the host's repositories. It is made afresh, so it
 * is an ordinary one whatever the host's is like: a linked work tree, a submodule, a clone that
 * borrows its objects, or one that keeps its refs in a table. It has no hook and no credential.
 */
#pragma once

#include "cli/workspace/git/repository.h"
#include "lib/files/pack.h"

/*
 * Makes the files that the host does not have as they are, and fills in the repository's record in
 * a session. Adds to the array `trees`, for export_walk().
 */
MUST_CHECK int export_prepare(const struct git_repository *repository, json_t *record,
                              json_t *trees, struct error *error);

/* Visits all their files, with the paths that those have in the folder. */
MUST_CHECK int export_walk(const json_t *trees, file_visitor *visit, void *context,
                           struct error *error);

/* Whether a guest is given that ref of the host's. */
bool export_takes_ref(const char *name);

/* Writes a pack and its index for lines of `git rev-list`, into a directory of the folder's state.
 */
MUST_CHECK int export_pack(const struct git_repository *repository, struct slice revisions,
                           const char *directory, struct error *error);

/* Adds a directory of the folder's state to `trees`, as that repository's git directory. */
void export_add_tree(json_t *trees, const char *source, const char *destination);
