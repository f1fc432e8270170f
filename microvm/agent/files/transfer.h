/*
 * Moving files in and out, as a command that needs nothing of the image. Its two arguments are one
 * of these and a path, which may start from the user's home:
 *
 *     read, write   one file's bytes, on stdout or stdin
 *     pack          a tar archive of it
 *     choose        the same, of those paths below it that stdin lists, each ended by a NUL
 *     list          a line of JSON for it and for all below it
 *     unpack        an archive, into that directory
 *     place         an archive, as `cp -r` would
 *     fill          an archive, into the read-only mount whose number stands for the path
 *     manifest      see workspace.h
 *     fingerprint   the same; it takes several paths
 *     collect       as `choose`, but whatever the user's permissions are
 *     update        see update.h
 *     sync          writes all that is cached to the disks
 */
#pragma once

#include "microvm/agent/system/account.h"
#include "microvm/agent/system/system.h"

/* In a child of the agent, which may sync the disk afterwards. Returns the exit status. */
int transfer_run(const struct guest_system *system, const struct guest_account *user,
                 char **arguments, bool will_be_synced);
