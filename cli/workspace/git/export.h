/*
 * Builds the git directory that a guest gets for one of the host's repositories.
 *
 * The directory is built from scratch, so the guest gets a plain repository even if the host's is a
 * linked work tree, a submodule, a clone with alternates, or uses reftable. It contains no hooks
 * and no credentials.
 */
#pragma once

#include "cli/workspace/git/repository.h"
#include "lib/files/pack.h"

/*
 * Generates the files that cannot be sent straight from the host's git directory, and fills in the
 * repository's session `record`. Appends to the array `trees`, for export_walk().
 */
MUST_CHECK int export_prepare(const struct git_repository *repository, json_t *record,
                              json_t *trees, struct error *error);

/* Visits every file of `trees`, under the path that the file will have in the workspace. */
MUST_CHECK int export_walk(const json_t *trees, file_visitor *visit, void *context,
                           struct error *error);

/* Whether the host's ref with this name is sent to a guest. */
bool export_takes_ref(const char *name);

/*
 * Writes a pack and its index into `directory`, in the state directory. `revisions` holds input
 * lines for `git rev-list`.
 */
MUST_CHECK int export_pack(const struct git_repository *repository, struct slice revisions,
                           const char *directory, struct error *error);

/* Adds the host directory `source` to `trees`, to be sent as `destination` in the workspace. */
void export_add_tree(json_t *trees, const char *source, const char *destination);
