/*
 * Reads a guest's repository safely on the host.
 *
 * The guest's objects, refs and index are copied into a mirror: a bare repository whose config
 * Postern writes. The mirror holds nothing that could make git run a program. So git can query it
 * and fetch from it, as from any untrusted remote.
 */
#pragma once

#include "cli/workspace/git/repository.h"
#include "cli/workspace/guest/changes.h"

/* In the state directory: the guest's fetched git files, under their workspace paths. */
#define MIRROR_FETCHED_DIRECTORY "scratch/guest-git"

/* Fetches the files for all mirrors, along with the guest's configs and its changed hooks. */
MUST_CHECK int mirrors_fetch(const struct workspace_session *session,
                             const struct guest_changes *changes, struct error *error);

struct git_mirror {
    char git_path[PATH_MAX];  /* the guest's git directory, relative to the workspace */
    struct change_list files; /* the files in that directory; a borrowed view */
    char path[64];            /* the mirror itself, in the state directory */
    struct git_context git;
    struct git_state state;
};

/* Finds the git directory for `top`, a ".git" in the guest. False if that is not a repository. */
bool mirror_locate(struct git_mirror *mirror, const struct host_folder *folder,
                   const struct guest_changes *changes, const struct file_change *top);

bool mirror_has_changed(const struct git_mirror *mirror);

/* Returns the file with this name in the guest's git directory, or NULL. */
const struct file_change *mirror_find_file(const struct git_mirror *mirror, const char *name);

/* Reads the guest's config, in the format of git/settings.h. */
MUST_CHECK int mirror_read_settings(const struct git_mirror *mirror,
                                    const struct host_folder *folder, struct buffer *settings,
                                    struct error *error);

/*
 * Builds the mirror, with the repository's store as an alternate, and reads `mirror->state`.
 * `number` must be unique among this command's mirrors.
 */
MUST_CHECK int mirror_build(struct git_mirror *mirror, const struct git_repository *repository,
                            size_t number, struct error *error);

/* Adds the commit of each stash to the set `commits`. */
void mirror_list_stashes(const struct git_mirror *mirror, json_t *commits);

#define MIRROR_WORK_TREE_REFS "refs/worktrees/"

/*
 * Lists the linked work trees that the guest has added. Each detached HEAD goes into `heads`, as a
 * ref below MIRROR_WORK_TREE_REFS. Each work tree's path in the guest goes into the set `paths`.
 */
void mirror_list_work_trees(const struct git_mirror *mirror, const struct host_folder *folder,
                            json_t *heads, json_t *paths);

void mirror_release(struct git_mirror *mirror);
