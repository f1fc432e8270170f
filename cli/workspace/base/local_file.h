/* Looking at, copying and moving the host's files. No link is followed, in any component. */
#pragma once

#include <sys/stat.h>

#include "cli/workspace/base/paths.h"
#include "lib/base/digest.h"
#include "lib/files/manifest.h"

/* What is at a path: MANIFEST_ABSENT also where a file or a link stands in the way to it. */
struct local_file {
    enum manifest_kind kind;
    unsigned mode;
    uint64_t size;
    uint64_t stamp;       /* as local_file_stamp() gives it */
    struct digest digest; /* of a file's contents, or of a link's target */
};

struct local_file local_file_examine(int directory, struct slice path);

/* Changes whenever the file does. It is 0 for one that is too fresh for that to be certain. */
uint64_t local_file_stamp(const struct stat *info);

/* MANIFEST_ABSENT and the others, without reading anything. */
enum manifest_kind local_file_kind(int directory, struct slice path);

static inline bool manifest_kind_has_contents(enum manifest_kind kind)
{
    return kind == MANIFEST_FILE || kind == MANIFEST_SYMLINK;
}

/* "PATH.SUFFIX", with a number after it if something has that name. */
struct path_buffer local_file_name_beside(int directory, struct slice path, const char *suffix);

struct file_location {
    int directory;
    struct slice path;
};

/*
 * Each takes a file, a link or a whole tree, with its modes, times and owners, and fails with
 * -EEXIST if something is at `to`. The directory that is to hold it must be there. A copy has
 * LOCAL_FILE_DRAFT for its name until it is whole.
 */
#define LOCAL_FILE_TEMPORARY ".postern-move.part"
MUST_CHECK int local_file_copy(struct file_location from, struct file_location to);
/* To another file system, the original goes only once the copy is on its disk. */
MUST_CHECK int local_file_move(struct file_location from, struct file_location to);

/* Of a file or a directory. A link has nothing to write. */
MUST_CHECK int local_file_sync(int directory, struct slice path);
