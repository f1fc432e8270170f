/*
 * A host repository in a workspace folder: the folder's own, a submodule, or a nested one. The
 * folder may also be a subdirectory of a repository, at `prefix`.
 *
 * Each repository has a "store" for each sandbox: a bare repository in the state directory, with
 * the host's objects as an alternate. A guest's objects are checked and rewritten in the store, so
 * that only those that pass reach the host's repository.
 */
#pragma once

#include "cli/workspace/git/state.h"

struct git_repository {
    const struct host_folder *folder;
    char path[PATH_MAX];   /* relative to the folder; "" for the folder itself */
    char prefix[PATH_MAX]; /* the folder's path in the work tree; "" unless it is a subdirectory */
    char git_directory[PATH_MAX], common_directory[PATH_MAX], objects[PATH_MAX];
    char object_format[16];
    struct buffer settings;  /* see settings.h */
    struct git_context host; /* runs at the top of the work tree */

    /* repository_open_store() sets the rest. */
    char store_path[PATH_MAX]; /* in the state directory */
    struct git_context store;
    struct git_context host_with_store; /* like `host`, but reads and writes the store's objects */
};

/*
 * Opens the repository at the absolute path `directory`. `path` is its current or future path in
 * the folder. Returns 1, or 0 if git finds no work tree there.
 */
MUST_CHECK int repository_open(struct git_repository *repository, const struct host_folder *folder,
                               const char *directory, const char *path, struct error *error);
/*
 * Opens the repository whose top is `path` in the folder, with the same results. For "", a
 * repository that contains the folder also counts.
 */
MUST_CHECK int repository_open_in_folder(struct git_repository *repository,
                                         const struct host_folder *folder, const char *path,
                                         struct error *error);
/* Creates or opens the repository's store for one sandbox. */
MUST_CHECK int repository_open_store(struct git_repository *repository, const char *sandbox_id,
                                     struct error *error);
void repository_release(struct git_repository *repository);

/* Returns the config lines that give a private bare repository this object format. */
struct path_buffer repository_format_config(const char *object_format);

/* Reads HEAD, the refs and any operation in progress, but not the index. */
MUST_CHECK int repository_read_state(const struct git_repository *repository,
                                     struct git_state *state, struct error *error);
/*
 * Copies the index to `copy` in the state directory. Unless `tree` is NULL, also writes the index
 * to the store as a tree.
 */
MUST_CHECK int repository_copy_index(const struct git_repository *repository, const char *copy,
                                     struct git_oid *tree, struct error *error);

/* Waits briefly for another git process, such as an editor's, to unlock the index and HEAD. */
MUST_CHECK int repository_await_unlocked(const struct git_repository *repository,
                                         struct error *error);

bool repository_is_partial(const struct git_repository *repository);
bool repository_has_filter_drivers(const struct git_repository *repository);

/* Converts a work tree path to a folder path. Returns false if the path is outside the folder. */
bool repository_to_folder(const struct git_repository *repository, struct slice path,
                          struct path_buffer *out);
struct path_buffer repository_from_folder(const struct git_repository *repository,
                                          struct slice path);
