/*
 * A guest's list of the files below a directory, in the order of path_compare(). Each record is
 *
 *     KIND MODE SIZE STAMP PATH
 *
 * with a NUL after it. The mode is octal and the stamp hexadecimal. A stamp changes whenever its
 * file does. The last record has no path, and its stamp is the fingerprint of the whole directory:
 * the sum of manifest_weigh() over all the others. No I/O.
 */
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "lib/base/buffer.h"

#define MANIFEST_RECORD_MAX (PATH_MAX + 64)

enum manifest_kind {
    MANIFEST_FILE = 'f',
    MANIFEST_DIRECTORY = 'd',
    MANIFEST_SYMLINK = 'l',
    MANIFEST_OTHER = 'o',      /* a device, a pipe or a socket */
    MANIFEST_UNREADABLE = '?', /* nothing is known of it, or of what is below it */
    MANIFEST_ABSENT = '-',
    MANIFEST_END = '=',
};

struct manifest_record {
    enum manifest_kind kind;
    unsigned mode;
    uint64_t size, stamp;
    struct slice path;
};

struct manifest_record manifest_describe(struct slice path, const struct stat *info);

/* What a record adds to a fingerprint. It is 0 for a file that git rewrites when it only looks. */
uint64_t manifest_weigh(const struct manifest_record *record);

void manifest_write(const struct manifest_record *record, struct buffer *out);

/* Of a record without its NUL, whose bytes the path borrows. Fails with -EBADMSG. */
MUST_CHECK int manifest_parse(struct slice text, struct manifest_record *record);
