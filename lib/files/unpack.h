/*
 * Writes a tar archive into a directory, and nowhere else: it follows no link, and makes only
 * files, directories and symbolic links, with no setuid bit. A file is written as a draft, and gets
 * its name once it is whole.
 */
#pragma once

#include <sys/types.h>

#include "lib/files/tar.h"

struct unpacker {
    int directory;
    char top[NAME_MAX + 1]; /* if set, it replaces the first component of every path */
    uid_t owner;            /* -1 for the caller */
    gid_t group;
    bool distrusts_links; /* one that leads out is an error */
    /* A new directory gets its files without drafts, which is quicker. Their modes obey umask. */
    bool fills_new_directories;

    /* Each may be NULL. The last two get the path of `reader.entry` in the directory. */
    void (*note)(const char *text); /* on what is left out */
    /* For a draft that is whole. It is removed, unless this calls unpack_rename_draft(). */
    int (*on_draft)(struct unpacker *unpacker, struct slice path);
    /* For a device or a pipe, which is otherwise an error. */
    int (*on_special)(struct unpacker *unpacker, struct slice path);
    void *context;

    struct tar_reader reader;
    int parent, file;
    bool is_unfinished, has_draft;
    char path[PATH_MAX + NAME_MAX + 1], parent_path[PATH_MAX], newest_directory[PATH_MAX];
    char name[NAME_MAX + 1], draft[32];
};

/* Takes the directory. With root's rights, what it makes belongs to the directory's owner. */
void unpack_into(struct unpacker *unpacker, int directory);

/* As `cp -r` does: the archive's top goes into a directory at `place`, or else becomes `place`. */
MUST_CHECK int unpack_onto(struct unpacker *unpacker, const char *destination, struct error *error);

MUST_CHECK int unpack_feed(struct unpacker *unpacker, struct slice bytes, struct error *error);
/* Fails if the archive was cut short. */
MUST_CHECK int unpack_finish(struct unpacker *unpacker, struct error *error);
/* Both of those, for all that a descriptor gives. */
MUST_CHECK int unpack_read(struct unpacker *unpacker, int input, struct error *error);

MUST_CHECK int unpack_rename_draft(struct unpacker *unpacker);

/* Removes a file that is not whole. */
void unpacker_free(struct unpacker *unpacker);

#define UNPACKER_NONE ((struct unpacker){.directory = -1, .parent = -1, .file = -1})
