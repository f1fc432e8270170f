/* Walking a tree in the order of path_compare(), and writing it as a tar archive. */
#pragma once

#include <sys/stat.h>

#include "lib/base/buffer.h"
#include "lib/base/error.h"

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
MUST_CHECK int walk_tree(const char *place, file_visitor *visit, void *context,
                         struct error *error);

/* Visits those of the paths that exist, and the directories above them. A NUL ends each path. */
MUST_CHECK int walk_chosen(int directory, struct slice paths, file_visitor *visit, void *context,
                           struct error *error);

struct packer {
    int out;
    struct buffer unwritten;
};

#define PACKER_TO(fd) ((struct packer){fd, BUFFER_UP_TO(MIB)})

/* Its context is a struct packer. */
file_visitor pack_file;
/* For a file that is on no disk. */
MUST_CHECK int pack_text(struct packer *packer, const char *path, struct slice text,
                         struct error *error);
MUST_CHECK int pack_finish(struct packer *packer, struct error *error);
void packer_free(struct packer *packer);
