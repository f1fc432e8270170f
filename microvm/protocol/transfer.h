/*
 * A transfer moves files into or out of a guest. It runs like a command, with START_TRANSFER, but
 * the agent implements it, so it needs no program from the image. Its arguments are one of these
 * names and a path, which may be relative to the user's home:
 *
 *     read         one file's bytes, to stdout
 *     write        one file's bytes, from stdin
 *     pack         a tar archive of the path, to stdout
 *     choose       the same, but only of the paths below it that stdin lists, each ended by a NUL
 *     collect      as "choose", but whatever the user's permissions are
 *     list         one line of JSON for the path, and for everything below it
 *     unpack       an archive from stdin, into that directory
 *     place        an archive from stdin, to where `cp -r` would put it
 *     fill         an archive from stdin, into a read-only mount, whose number replaces the path
 *     update       an archive with conditional entries: see microvm/agent/files/update.h
 *     manifest     the directory's manifest: see microvm/agent/files/workspace.h
 *     fingerprint  the sum of the fingerprints of several paths: see the same header
 *     sync         writes the page cache to the disks; it takes no path
 */
#pragma once

/* A failed transfer's exit status. The message is on its stderr. */
enum {
    TRANSFER_NOT_FOUND = 2,
    TRANSFER_REFUSED = 3,
    TRANSFER_NO_SPACE = 4,
};
