/* Walking a tree in the order of path_compare(), and writing it as a tar archive. */
#pragma once

#include <sys/stat.h>

#include "lib/base/buffer.h"
#include "lib/base/error.h"
#include "lib/files/tar.h"

struct found_file {
    int parent;
    const char *name; /* in `parent` */
    const char *path; /* in the archive */
    struct stat facts;
};

typedef int file_visitor(void *context, const struct found_file *file, struct error *error);

/*
 * Visits what is at `place` and all below it, following no link but `place` itself. Paths start
 * with its last component, or with nothing if that is ".".
 */
MUST_CHECK int walk_tree(const char *root, file_visitor *visit, void *context, struct error *error);

/* Visits those of the paths that exist, and the directories above them. A NUL ends each path. */
MUST_CHECK int walk_chosen(int directory, struct slice paths, file_visitor *visit, void *context,
                           struct error *error);

struct packer {
    int out;
    struct buffer unwritten;
    /* May be NULL. In place of write(2); fails with a negative errno. */
    int (*write)(int out, struct slice bytes);
    /* May be NULL. Sees each file's contents, and each link's target. */
    void (*observe)(void *observer, struct slice bytes);
    void *observer;
    const char *comment; /* for the entries from now on; may be NULL */
};

#define PACKER_TO(fd) ((struct packer){fd, .unwritten = BUFFER_UP_TO(2 * MIB)})

/* Its context is a struct packer. */
file_visitor pack_file;
/* For a file that is on no disk. */
MUST_CHECK int pack_text(struct packer *packer, const char *path, struct slice text,
                         struct error *error);
/* A header alone, for an entry that has no contents. */
MUST_CHECK int pack_empty(struct packer *packer, const char *path, enum tar_kind kind,
                          struct error *error);
MUST_CHECK int pack_finish(struct packer *packer, struct error *error);
void packer_free(struct packer *packer);
