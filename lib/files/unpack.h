/*
 * Writes a tar archive into a directory, and nowhere else: it follows no link, and makes only
 * files, directories and symbolic links, with no setuid bit. A file gets its name once it is whole.
 */
#pragma once

#include <sys/types.h>

#include "lib/files/tar.h"

struct unpacker {
    int directory;
    char top[NAME_MAX + 1]; /* if set, it replaces the first component of every path */
    uid_t owner;            /* -1 for the caller */
    gid_t group;
    bool distrusts_links;             /* one that leads out is an error */
    void (*note)(const char *remark); /* on what is left out; may be NULL */

    struct tar_reader reader;
    int parent, file;
    char name[NAME_MAX + 1], draft[32];
};

/* Takes the directory. With root's rights, what it makes belongs to the directory's owner. */
void unpack_into(struct unpacker *unpacker, int directory);

/* As `cp -r` does: the archive's top goes into a directory at `place`, or else becomes `place`. */
MUST_CHECK int unpack_onto(struct unpacker *unpacker, const char *place, struct error *error);

MUST_CHECK int unpack_feed(struct unpacker *unpacker, struct slice bytes, struct error *error);
/* Fails if the archive was cut short. */
MUST_CHECK int unpack_finish(struct unpacker *unpacker, struct error *error);
void unpacker_free(struct unpacker *unpacker);

#define UNPACKER_NONE ((struct unpacker){.directory = -1, .parent = -1, .file = -1})
