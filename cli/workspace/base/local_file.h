/* Examines, copies and moves host files without following a symlink in any path component. */
#pragma once

#include <sys/stat.h>

#include "cli/workspace/base/paths.h"
#include "lib/base/digest.h"
#include "lib/files/manifest.h"

/* What is at a path. The kind is also MANIFEST_ABSENT if a parent is a file or a symlink. */
struct local_file {
    enum manifest_kind kind;
    unsigned mode;
    uint64_t size;
    uint64_t stamp;       /* see local_file_stamp() */
    struct digest digest; /* of a file's contents, or of a link's target */
};

struct local_file local_file_examine(int directory, struct slice path);

/*
 * Returns a value that changes whenever the file does. Returns 0 if the file changed so recently
 * that a further change might not alter its timestamps.
 */
uint64_t local_file_stamp(const struct stat *info);

/* Returns only the kind, without reading the contents. */
enum manifest_kind local_file_kind(int directory, struct slice path);

static inline bool manifest_kind_has_contents(enum manifest_kind kind)
{
    return kind == MANIFEST_FILE || kind == MANIFEST_SYMLINK;
}

/* Returns an unused name "PATH.SUFFIX", with a number appended if needed. */
struct path_buffer local_file_name_beside(int directory, struct slice path, const char *suffix);

struct file_location {
    int directory;
    struct slice path;
};

/*
 * Copying and moving work on a file, a link or a whole tree, and keep modes, times and owners. Both
 * fail with -EEXIST if `to` exists. The parent of `to` must exist. A copy is named
 * LOCAL_FILE_TEMPORARY until it is complete.
 */
#define LOCAL_FILE_TEMPORARY ".postern-move.part"
MUST_CHECK int local_file_copy(struct file_location from, struct file_location to);
/* Across file systems, the original is removed only after the copy has been synced. */
MUST_CHECK int local_file_move(struct file_location from, struct file_location to);

/* Calls fsync() on a file or a directory. Does nothing for a symlink. */
MUST_CHECK int local_file_sync(int directory, struct slice path);
