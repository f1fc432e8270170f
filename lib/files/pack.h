/* Walks a directory tree in the order of path_compare(), and writes it as a tar archive. */
#pragma once

#include <sys/stat.h>

#include "lib/base/buffer.h"
#include "lib/base/error.h"
#include "lib/files/tar.h"

struct walk_entry {
    int parent;
    const char *name; /* relative to `parent` */
    const char *path; /* as it appears in the archive */
    struct stat info;
};

typedef int file_visitor(void *context, const struct walk_entry *file, struct error *error);

/*
 * Visits `root` and everything below it. No symlink is followed except `root` itself. The visited
 * paths start with the last component of `root`, unless that is ".".
 */
MUST_CHECK int walk_tree(const char *root, file_visitor *visit, void *context, struct error *error);

/* Visits each of `paths` that exists, and its parent directories. Each path ends with a NUL. */
MUST_CHECK int walk_paths(int directory, struct slice paths, file_visitor *visit, void *context,
                          struct error *error);

struct tar_packer {
    int out;
    struct buffer unwritten;
    /* Replaces write(2) if set. Fails with a negative errno. */
    int (*write)(int out, struct slice bytes);
    /* If set, receives each file's contents and each symlink's target. */
    void (*observe)(void *observer, struct slice bytes);
    void *observer;
    const char *comment; /* the pax comment for the next entries, or NULL */
};

#define PACKER_TO(fd) ((struct tar_packer){fd, .unwritten = BUFFER_UP_TO(2 * MIB)})

/* Adds a file to the archive. The visitor's context is the packer. */
file_visitor pack_file;
/* Adds a file whose contents are in memory. */
MUST_CHECK int pack_text(struct tar_packer *packer, const char *path, struct slice text,
                         struct error *error);
/* Adds an entry that has no contents. */
MUST_CHECK int pack_empty(struct tar_packer *packer, const char *path, enum tar_kind kind,
                          struct error *error);
MUST_CHECK int pack_finish(struct tar_packer *packer, struct error *error);
void packer_free(struct tar_packer *packer);
