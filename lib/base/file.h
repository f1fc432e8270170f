/* Descriptors, files and directories. Every descriptor made here closes on exec. */
#pragma once

#include <sys/stat.h>

#include "lib/base/buffer.h"
#include "lib/base/error.h"

/* Closes `*fd` unless it is negative, and sets it to -1. Keeps errno. Usable with CLEANUP. */
void fd_close(int *fd);

/* Moves a descriptor out of its variable. */
static inline int fd_take(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

MUST_CHECK int fd_duplicate(int fd);
bool fd_is_same_file(int a, int b);
MUST_CHECK int fd_set_blocking(int fd, bool blocking);
MUST_CHECK int fd_write_all(int fd, struct slice bytes);

/* Appends the rest of the file. Fails with -EFBIG at the buffer's limit. */
MUST_CHECK int fd_read_all(int fd, struct buffer *contents);

/* Reads the number after `key` at the start of a line in a small /proc or /sys file, or gives 0. */
uint64_t fd_read_counter(int fd, const char *key);

/* Copies a file into an empty one. Keeps holes, and shares blocks if the file system can. */
MUST_CHECK int fd_copy(int from, int to);

/* Raises the soft limit on descriptors to the hard limit, and returns it. */
size_t fd_raise_limit(void);

/* Returns a memfd with these contents, sealed against any change. */
MUST_CHECK int file_seal(const char *label, struct slice contents);

/* Maps a whole file read-only. Release it with file_unmap(). */
MUST_CHECK int file_map(int fd, struct slice *mapping);
void file_unmap(struct slice *mapping);

MUST_CHECK int file_read(int directory, const char *path, struct buffer *contents);
MUST_CHECK int file_write(int directory, const char *path, struct slice contents, mode_t mode);

/* Looks for a program on PATH and in the system's own directories. */
MUST_CHECK int file_find_program(const char *name, char *path, size_t size);

MUST_CHECK int directory_open(int parent, const char *path);

/* Opens a directory, creating it and its parents if they are missing. */
MUST_CHECK int directory_make(int parent, const char *path, mode_t mode);

/* Removes a file or a whole tree, without following links or entering other mounts. */
MUST_CHECK int directory_remove(int parent, const char *name);

struct directory_listing {
    char **names;
    size_t count;
};

/* Lists the names in a directory that end in `suffix`, in byte order. */
MUST_CHECK int directory_list(int directory, const char *suffix, struct directory_listing *listing);
void listing_free(struct directory_listing *listing);

/* For polling a file. `seen` is zeroed at first, and while there is no file. */
bool file_has_changed(const char *path, struct stat *seen);
