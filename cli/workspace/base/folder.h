/*
 * A folder on the host that is lent to sandboxes, and the state that Postern keeps about it:
 *
 *     lock             held by the one command that works on the folder
 *     protected.json   the files that policies were read from: see hold.h
 *     sandboxes/ID/    what each sandbox was given: see session.h
 *     pulls/           what each pull replaced: see journal.h
 *     scratch/         emptied by each command
 *
 * The state is in the git directory of the folder's repository, or for a plain folder under
 * ~/.local/state/postern. With root's rights, all that is made belongs to the folder's owner.
 */
#pragma once

#include <sys/types.h>

#include "cli/workspace/base/paths.h"

struct host_folder {
    char path[PATH_MAX]; /* absolute, and free of links */
    int directory;
    uid_t owner; /* -1 unless root acts for somebody else */
    gid_t group;
    char home[PATH_MAX]; /* of whoever git runs as */

    char state_path[PATH_MAX];
    int state, lock;
};

#define FOLDER_NONE ((struct host_folder){.directory = -1, .state = -1, .lock = -1})

/* Only the folder itself, with no state. */
MUST_CHECK int folder_open(struct host_folder *folder, const char *path, struct error *error);

/* Opens its state and waits for the lock. Without `creates` it fails with -ENOENT if there is none.
 */
MUST_CHECK int folder_lock(struct host_folder *folder, bool creates, struct error *error);

void folder_release(struct host_folder *folder);

/* The rest take paths in the state. */
struct path_buffer folder_locate(const struct host_folder *folder, const char *path);
/* Opens a directory, making it if need be. */
MUST_CHECK int folder_make_directory(const struct host_folder *folder, const char *path,
                                     struct error *error);
/* Opens an empty file to write, in place of any other. */
MUST_CHECK int folder_create_file(const struct host_folder *folder, const char *path,
                                  struct error *error);
MUST_CHECK int folder_write(const struct host_folder *folder, const char *path,
                            struct slice contents, struct error *error);
/* Whole or not at all, and durably. Its strings may hold any bytes. */
MUST_CHECK int folder_write_json(const struct host_folder *folder, const char *path,
                                 const json_t *value, struct error *error);
/* Fails with -ENOENT if there is no such file. */
MUST_CHECK int folder_read_json(const struct host_folder *folder, const char *path, json_t **value,
                                struct error *error);
void folder_remove(const struct host_folder *folder, const char *path);
