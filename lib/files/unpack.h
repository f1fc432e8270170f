/*
 * Extracts an untrusted tar archive into a directory, and nowhere else. It follows no symlink,
 * creates only files, directories and symlinks, and sets no setuid bit. Each file is written under
 * a temporary name, and renamed once it is complete.
 */
#pragma once

#include <sys/types.h>

#include "lib/files/tar.h"

struct unpacker {
    int directory;
    char top[NAME_MAX + 1]; /* if set, replaces the first component of every path */
    uid_t owner;            /* -1 leaves new files owned by the caller */
    gid_t group;
    bool rejects_escaping_links; /* fail on a symlink that points outside the tree */
    /*
     * Write files in newly created directories in place, which is faster. The umask then applies.
     */
    bool writes_in_place_if_new;

    /* Optional callbacks. `path` is the path of `reader.entry`, relative to `directory`. */
    void (*on_note)(const char *text); /* for a TAR_NOTE, which says what the sender omitted */
    /*
     * For a complete temporary file. The file is removed unless this calls
     * unpack_commit_temp_file().
     */
    int (*on_temp_file)(struct unpacker *unpacker, struct slice path);
    /* For a device or a FIFO. Without this callback, such an entry is an error. */
    int (*on_special)(struct unpacker *unpacker, struct slice path);
    void *context;

    struct tar_reader reader;
    int parent, file;
    bool is_unfinished, uses_temp_file;
    char path[PATH_MAX + NAME_MAX + 1], parent_path[PATH_MAX], newest_directory[PATH_MAX];
    char name[NAME_MAX + 1], temp_name[32];
};

/* Takes ownership of `directory`. When root unpacks, new files belong to the directory's owner. */
void unpack_set_directory(struct unpacker *unpacker, int directory);

/*
 * Chooses the target as `cp -r` does. If `destination` is a directory, the archive's top entry goes
 * inside it. Otherwise the top entry becomes `destination`.
 */
MUST_CHECK int unpack_set_destination(struct unpacker *unpacker, const char *destination,
                                      struct error *error);

MUST_CHECK int unpack_feed(struct unpacker *unpacker, struct slice bytes, struct error *error);
/* Fails if the archive was truncated. */
MUST_CHECK int unpack_finish(struct unpacker *unpacker, struct error *error);
/* Feeds everything from the descriptor `input`, and then finishes. */
MUST_CHECK int unpack_read(struct unpacker *unpacker, int input, struct error *error);

/* For use in the callback above: gives the temporary file its final name. */
MUST_CHECK int unpack_commit_temp_file(struct unpacker *unpacker);

/* Closes the descriptors, and removes any partly written file. */
void unpacker_free(struct unpacker *unpacker);

#define UNPACKER_NONE ((struct unpacker){.directory = -1, .parent = -1, .file = -1})
