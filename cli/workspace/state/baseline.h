/*
 * The baseline lists a folder's files as they were when the host and a sandbox last agreed. It is
 * the base of the three-way comparison: a side has changed a file if the file differs from it.
 *
 * The entries are sorted by path_compare(), and are read and written as a stream, so a large folder
 * needs little memory.
 */
#pragma once

#include <stdio.h>

#include "cli/workspace/base/folder.h"
#include "cli/workspace/base/local_file.h"

/* The layout on disk. The entry's path follows it. */
struct baseline_entry {
    uint64_t guest_stamp;
    uint64_t host_stamp; /* 0 if the digest must be compared instead */
    struct digest digest;
    uint16_t mode, path_size;
    uint8_t kind;          /* enum manifest_kind */
    uint8_t host_has_copy; /* 0 if the file was only copied into the guest */
    uint8_t unused[2];
};

#define BASELINE_NO_ENTRY ((struct baseline_entry){.kind = MANIFEST_ABSENT})

struct baseline_reader {
    FILE *file;
    bool has_entry; /* false at the end */
    struct baseline_entry entry;
    char path[PATH_MAX];
};

/* Opens the baseline at `path` in the folder's state directory, and reads the first entry. */
MUST_CHECK int baseline_open(struct baseline_reader *reader, const struct host_folder *folder,
                             const char *path, struct error *error);
MUST_CHECK int baseline_advance(struct baseline_reader *reader, struct error *error);
void baseline_close(struct baseline_reader *reader);

static inline struct slice baseline_path(const struct baseline_reader *reader)
{
    return (struct slice){reader->path, reader->entry.path_size};
}

/* Compares the current entry's path with `path`. The end of the file sorts after every path. */
static inline int baseline_compare(const struct baseline_reader *reader, struct slice path)
{
    return reader->has_entry ? path_compare(baseline_path(reader), path) : 1;
}

struct baseline_writer {
    FILE *file;
};

MUST_CHECK int baseline_create(struct baseline_writer *writer, const struct host_folder *folder,
                               const char *path, struct error *error);
/* Skips an entry of kind MANIFEST_ABSENT. baseline_finish() reports any write error. */
void baseline_write(struct baseline_writer *writer, struct slice path, struct baseline_entry entry);
MUST_CHECK int baseline_finish(struct baseline_writer *writer, struct error *error);
void baseline_close_writer(struct baseline_writer *writer);

struct baseline_edit {
    struct slice path;
    struct baseline_entry entry;
};

/*
 * Copies the baseline `from` to `to` with edits applied. `edits` holds struct baseline_edit, and is
 * sorted in place.
 */
MUST_CHECK int baseline_rewrite(const struct host_folder *folder, const char *from, const char *to,
                                struct buffer *edits, struct error *error);
