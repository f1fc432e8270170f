/*
 * Files that have a clean and a smudge filter, as with git-lfs and git-crypt. A guest has their
 * working form and none of the filters, so what it commits is cleaned on the host.
 */
#pragma once

#include "cli/workspace/git/repository.h"

/* 1 if a file in the index has a filter that is set up, and otherwise 0. */
MUST_CHECK int filter_is_in_use(const struct git_repository *repository, struct error *error);

/* Adds to `filters` each of the paths that has one, with its name. `cached` reads only the index.
 */
MUST_CHECK int filter_find(const struct git_context *git, struct slice paths, bool cached,
                           json_t *filters, struct error *error);

/* Replaces the name of a blob in the store by that of its clean form, which it adds there. */
MUST_CHECK int filter_clean(const struct git_repository *repository, const char *filter,
                            struct slice path, struct git_oid *blob, struct error *error);

/*
 * For a file in the folder's state that is to go to `path` in the work tree. If the guest has
 * checked out its clean form, this puts the working form in its place.
 */
MUST_CHECK int filter_smudge(const struct git_repository *repository, struct slice path,
                             const char *file, struct error *error);
