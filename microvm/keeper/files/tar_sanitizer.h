/*
 * Rewrites a guest's tar archive so that any program can unpack it safely. No I/O.
 *
 * In the output, each path is plain and unique, and follows its parent directory. A note replaces
 * each device, pipe, and link that points outside the archive. A file that lib/files/held.h lists
 * is marked with a comment.
 */
#pragma once

#include "lib/files/path.h"
#include "lib/files/tar.h"

/* Zero it, and then set the last three members. */
struct tar_sanitizer {
    struct tar_reader reader;
    uint64_t entries;
    char last[PATH_MAX];
    bool last_is_directory;
    bool has_head[PATH_DEPTH_MAX + 1]; /* for each ancestor of `last`, by depth */
    char directory[NAME_MAX + 1];      /* the name of the directory being archived, or "" */
    bool passes_all_links;             /* for a client that checks links itself */
    bool has_top; /* the archive has one named top-level entry, which holds all the others */
};

/*
 * If `out` is NULL, only counts entries. Fails with -EBADMSG for an archive that a genuine agent
 * never sends.
 */
MUST_CHECK int tar_sanitizer_feed(struct tar_sanitizer *sanitizer, struct slice bytes,
                                  struct buffer *out);
/* Writes the end marker. Fails with -EBADMSG if the input was cut short. */
MUST_CHECK int tar_sanitizer_finish(const struct tar_sanitizer *sanitizer, struct buffer *out);
