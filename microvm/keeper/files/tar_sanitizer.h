/*
 * Writes a guest's tar archive out afresh, so that any program can unpack it safely. Paths are
 * plain, each comes once, and each is below directories that came before it. A device, a pipe or a
 * link that leads out is left out, with a note in its place. A file that lib/files/held.h names
 * gets a comment that says so. No I/O.
 */
#pragma once

#include "lib/files/path.h"
#include "lib/files/tar.h"

/* Starts zeroed, but for the last three. */
struct tar_sanitizer {
    struct tar_reader reader;
    uint64_t entries;
    char last[PATH_MAX];
    bool last_is_directory;
    bool has_head[PATH_DEPTH_MAX + 1]; /* for each directory above `last`, by its depth */
    char directory[NAME_MAX + 1];      /* the name of the one whose contents these are, or "" */
    bool passes_all_links;             /* for a client that judges them itself */
    bool has_top; /* all is below one named entry, and not in a directory that has no name */
};

/* With no `out` it only counts. Fails with -EBADMSG for what an honest agent never sends. */
MUST_CHECK int tar_sanitizer_feed(struct tar_sanitizer *sanitizer, struct slice bytes,
                                  struct buffer *out);
MUST_CHECK int tar_sanitizer_finish(const struct tar_sanitizer *sanitizer, struct buffer *out);
