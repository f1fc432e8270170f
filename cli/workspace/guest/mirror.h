/*
 * Reading a guest's repository on the host. Its objects, refs and index are copied into a bare
 * repository with a config of Postern's own, the mirror. Nothing that would make git run a program
 * goes there, so git can be asked about it and can fetch from it, as from any stranger.
 */
#pragma once

#include "cli/workspace/git/repository.h"
#include "cli/workspace/guest/changes.h"

/* In the folder's state: the guest's git files as they came, under their paths in the folder. */
#define MIRROR_FETCHED_DIRECTORY "scratch/guest-git"

/* Fetches what mirrors are made of, with the guest's configs and the hooks that it has changed. */
MUST_CHECK int mirrors_fetch(const struct workspace_session *session,
                             const struct guest_changes *changes, struct error *error);

struct git_mirror {
    char git_path[PATH_MAX];  /* of the guest's git directory, in the folder */
    struct change_list files; /* in that directory, borrowed */
    char path[64];            /* its own, in the folder's state */
    struct git_context git;
    struct git_state state;
};

/* For a ".git" among the guest's files. False if it is no repository of its own. */
bool mirror_locate(struct git_mirror *mirror, const struct host_folder *folder,
                   const struct guest_changes *changes, const struct file_change *top);

bool mirror_has_changed(const struct git_mirror *mirror);

/* The guest's file of that name in its git directory, or NULL. */
const struct file_change *mirror_find_file(const struct git_mirror *mirror, const char *name);

/* The settings in the guest's config: see settings.h. */
MUST_CHECK int mirror_read_settings(const struct git_mirror *mirror,
                                    const struct host_folder *folder, struct buffer *settings,
                                    struct error *error);

/* Makes it, borrowing from the repository's store, and reads its state. `number` is its own. */
MUST_CHECK int mirror_build(struct git_mirror *mirror, const struct git_repository *repository,
                            size_t number, struct error *error);

/* Adds each of its stashes to `commits`, a set. */
void mirror_list_stashes(const struct git_mirror *mirror, json_t *commits);

#define MIRROR_WORK_TREE_REFS "refs/worktrees/"

/*
 * For the work trees that the guest has added. Gives `heads` the commit of each detached HEAD, as a
 * ref below MIRROR_WORK_TREE_REFS, and adds the guest's path of each to `places`, a set.
 */
void mirror_list_work_trees(const struct git_mirror *mirror, const struct host_folder *folder,
                            json_t *heads, json_t *paths);

void mirror_release(struct git_mirror *mirror);
