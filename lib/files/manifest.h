/*
 * A manifest is a guest's list of the files below a directory, in the order of path_compare().
 * Each record is
 *
 *     KIND MODE SIZE STAMP PATH
 *
 * followed by a NUL. MODE is octal. STAMP is a hexadecimal hash of the file's metadata, which
 * changes whenever the file does. The last record has no path, and its stamp is the fingerprint of
 * the whole directory: the sum of manifest_record_hash() over the other records. No I/O.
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
    MANIFEST_OTHER = 'o',      /* a device, a FIFO or a socket */
    MANIFEST_UNREADABLE = '?', /* this path, and anything below it, could not be read */
    MANIFEST_ABSENT = '-',
    MANIFEST_END = '=',
};

struct manifest_record {
    enum manifest_kind kind;
    unsigned mode;
    uint64_t size, stamp;
    struct slice path;
};

struct manifest_record manifest_record_from_stat(struct slice path, const struct stat *info);

/*
 * The record's contribution to the fingerprint. It is 0 for files that read-only git commands
 * rewrite, such as the index.
 */
uint64_t manifest_record_hash(const struct manifest_record *record);

void manifest_write(const struct manifest_record *record, struct buffer *out);

/* Parses one record, without its NUL. The path points into `text`. Fails with -EBADMSG. */
MUST_CHECK int manifest_parse(struct slice text, struct manifest_record *record);
