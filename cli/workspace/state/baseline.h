/*
 * The files of a folder as the host and a sandbox last agreed on them. A side has changed a file if
 * it differs from this. It is a file of entries in the order of path_compare(), which is read and
 * written as a stream, so a large folder needs little memory.
 */
#pragma once

#include <stdio.h>

#include "cli/workspace/base/folder.h"
#include "cli/workspace/base/local_file.h"

/* As it is stored, before its path. */
struct baseline_entry {
    uint64_t guest_stamp;
    uint64_t host_stamp; /* 0 if only the digest can tell */
    struct digest digest;
    uint16_t mode, path_size;
    uint8_t kind;          /* enum manifest_kind */
    uint8_t host_has_copy; /* the host has it too; otherwise it was only put into the guest */
    uint8_t unused[2];
};

#define BASELINE_NO_ENTRY ((struct baseline_entry){.kind = MANIFEST_ABSENT})

struct baseline_reader {
    FILE *file;
    bool has_entry; /* false at the end */
    struct baseline_entry entry;
    char path[PATH_MAX];
};

/* Takes a path in the folder's state, and reads the first entry. */
MUST_CHECK int baseline_open(struct baseline_reader *reader, const struct host_folder *folder,
                             const char *path, struct error *error);
MUST_CHECK int baseline_advance(struct baseline_reader *reader, struct error *error);
void baseline_close(struct baseline_reader *reader);

static inline struct slice baseline_path(const struct baseline_reader *reader)
{
    return (struct slice){reader->path, reader->entry.path_size};
}

/* Where the reader's entry comes, seen from `path`. The end comes after every path. */
static inline int baseline_compare(const struct baseline_reader *reader, struct slice path)
{
    return reader->has_entry ? path_compare(baseline_path(reader), path) : 1;
}

struct baseline_writer {
    FILE *file;
};

MUST_CHECK int baseline_create(struct baseline_writer *writer, const struct host_folder *folder,
                               const char *path, struct error *error);
/* An entry of MANIFEST_ABSENT is left out. A failure shows in baseline_finish(). */
void baseline_write(struct baseline_writer *writer, struct slice path, struct baseline_entry entry);
MUST_CHECK int baseline_finish(struct baseline_writer *writer, struct error *error);
void baseline_close_writer(struct baseline_writer *writer);

struct baseline_edit {
    struct slice path;
    struct baseline_entry entry;
};

/* Writes a copy with those entries replaced. It sorts `edits`, a buffer of struct baseline_edit. */
MUST_CHECK int baseline_rewrite(const struct host_folder *folder, const char *from, const char *to,
                                struct buffer *edits, struct error *error);
