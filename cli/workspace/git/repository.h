/*
 * One of the host's repositories in a lent folder: the folder's own, a submodule, or one that is
 * nested in it. The folder may also be a part of a repository, below a `prefix`.
 *
 * Each has a store for each sandbox: a bare repository in the folder's state that borrows the
 * host's objects. What a guest sends is checked and rewritten there, so that the host's repository
 * gets only what has passed.
 */
#pragma once

#include "cli/workspace/git/state.h"

struct git_repository {
    const struct host_folder *folder;
    char path[PATH_MAX];   /* in the folder; "" for its top */
    char prefix[PATH_MAX]; /* of the folder in the work tree; "" unless it is a subfolder */
    char git_directory[PATH_MAX], common_directory[PATH_MAX], objects[PATH_MAX];
    char object_format[16];
    struct buffer settings;  /* see settings.h */
    struct git_context host; /* at the top of the work tree */

    /* From repository_open_store(). */
    char store_path[PATH_MAX]; /* in the folder's state */
    struct git_context store;
    struct git_context
        host_with_store; /* as `host`, but it sees the store's objects and adds to those */
};

/* Returns 1, or 0 if git finds no work tree there. `path` is where it is, or is to be. */
MUST_CHECK int repository_open(struct git_repository *repository, const struct host_folder *folder,
                               const char *directory, const char *path, struct error *error);
/* For one whose top is that path in the folder, or for "" one that the folder is a part of. */
MUST_CHECK int repository_open_in_folder(struct git_repository *repository,
                                         const struct host_folder *folder, const char *path,
                                         struct error *error);
MUST_CHECK int repository_open_store(struct git_repository *repository, const char *sandbox_id,
                                     struct error *error);
void repository_release(struct git_repository *repository);

/* The config that gives a bare repository of Postern's the same kind of objects. */
struct path_buffer repository_format_config(const char *object_format);

/* With its operation, but without its index. */
MUST_CHECK int repository_read_state(const struct git_repository *repository,
                                     struct git_state *state, struct error *error);
/* Copies its index to a path in the folder's state, and makes a tree of that in the store. */
MUST_CHECK int repository_copy_index(const struct git_repository *repository, const char *copy,
                                     struct git_oid *tree, struct error *error);

/* Waits a little for another git, such as an editor's, to let go of the index and HEAD. */
MUST_CHECK int repository_await_unlocked(const struct git_repository *repository,
                                         struct error *error);

bool repository_is_partial(const struct git_repository *repository);
bool repository_has_filter_drivers(const struct git_repository *repository);

/* From a path in its work tree to the folder's. False for one that is outside the folder. */
bool repository_to_folder(const struct git_repository *repository, struct slice path,
                          struct path_buffer *out);
struct path_buffer repository_from_folder(const struct git_repository *repository,
                                          struct slice path);
