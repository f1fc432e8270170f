/*
 * Support for clean and smudge filters, such as git-lfs and git-crypt. A guest has the files'
 * working form but none of the filters, so the host cleans what the guest commits.
 */
#pragma once

#include "cli/workspace/git/repository.h"

/* Returns 1 if a file in the index has a configured filter, and otherwise 0. */
MUST_CHECK int filter_is_in_use(const struct git_repository *repository, struct error *error);

/*
 * Adds path -> filter name to `filters` for each of the NUL-terminated `paths` that has a filter.
 * With `cached`, attributes come only from the index.
 */
MUST_CHECK int filter_find(const struct git_context *git, struct slice paths, bool cached,
                           json_t *filters, struct error *error);

/* Cleans a blob in the store, adds the result to the store, and sets `*blob` to the new id. */
MUST_CHECK int filter_clean(const struct git_repository *repository, const char *filter,
                            struct slice path, struct git_oid *blob, struct error *error);

/*
 * `file` is a fetched file in the state directory, destined for `path` in the work tree. If the
 * file holds the clean form, because the guest checked it out, replaces it with the working form.
 */
MUST_CHECK int filter_smudge(const struct git_repository *repository, struct slice path,
                             const char *file, struct error *error);
