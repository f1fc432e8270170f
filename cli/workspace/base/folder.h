/*
 * A host folder that is used as a workspace, and the state directory that Postern keeps for it:
 *
 *     lock             held by the one command that is working on the folder
 *     protected.json   the files that policies were read from: see hold/policy_files.h
 *     sandboxes/ID/    what each sandbox was sent: see state/session.h
 *     pulls/           what each pull replaced: see state/journal.h
 *     scratch/         temporary files, emptied by each command
 *
 * The state directory is inside the git directory of the folder's repository. For a plain folder it
 * is under ~/.local/state/postern. When run as root, Postern gives each file that it creates to the
 * folder's owner.
 */
#pragma once

#include <sys/types.h>

#include "cli/workspace/base/paths.h"

struct host_folder {
    char path[PATH_MAX]; /* absolute, with no symbolic links */
    int directory;
    uid_t owner; /* -1 unless root is acting for another user */
    gid_t group;
    char home[PATH_MAX]; /* of the user that git runs as */

    char state_path[PATH_MAX];
    int state, lock;
};

#define FOLDER_NONE ((struct host_folder){.directory = -1, .state = -1, .lock = -1})

/* Opens the folder only. folder_lock() in state/folder_lock.h opens its state directory. */
MUST_CHECK int folder_open(struct host_folder *folder, const char *path, struct error *error);

void folder_release(struct host_folder *folder);

/*
 * The remaining functions take paths relative to the state directory. This one returns the absolute
 * path.
 */
struct path_buffer folder_locate(const struct host_folder *folder, const char *path);
/* Opens a directory, and creates it if needed. The caller closes the returned descriptor. */
MUST_CHECK int folder_make_directory(const struct host_folder *folder, const char *path,
                                     struct error *error);
/* Creates an empty file in place of any existing one. The caller closes the returned descriptor. */
MUST_CHECK int folder_create_file(const struct host_folder *folder, const char *path,
                                  struct error *error);
MUST_CHECK int folder_write(const struct host_folder *folder, const char *path,
                            struct slice contents, struct error *error);
/* Writes atomically and durably. Strings in `value` may hold any bytes. */
MUST_CHECK int folder_write_json(const struct host_folder *folder, const char *path,
                                 const json_t *value, struct error *error);
/* The caller owns `*value`. Fails with -ENOENT if there is no such file. */
MUST_CHECK int folder_read_json(const struct host_folder *folder, const char *path, json_t **value,
                                struct error *error);
void folder_remove(const struct host_folder *folder, const char *path);
