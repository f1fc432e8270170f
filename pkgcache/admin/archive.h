/*
 * An exported cache is a tar file. Its members come in this order, and no name is ever used as a
 * path:
 *
 *     postern-cache      the format's version, in decimal
 *     entries/N          one entry: archive_pack_entry()
 *     files/N            its file, unless it is an absence
 *     seen/N             lines of "MICROSECONDS ID": when a file was first seen
 *     end
 *
 * libarchive's calls block, so the few fields of ustar that this needs are handled here.
 */
#pragma once

#include "pkgcache/store/store.h"

#define ARCHIVE_MARKER "postern-cache"
#define ARCHIVE_BLOCK ((size_t)512)
#define ARCHIVE_NOTES_MAX MIB /* of any member that is not a file */

enum {
    ARCHIVE_VERSION = 1
};

struct archive_member {
    char name[101];
    uint64_t size;
};

static inline size_t archive_padding(uint64_t size)
{
    return (ARCHIVE_BLOCK - size % ARCHIVE_BLOCK) % ARCHIVE_BLOCK;
}

void archive_write_header(const struct archive_member *member, struct buffer *out);
void archive_write_zeros(size_t count, struct buffer *out);
bool archive_read_header(struct slice block, struct archive_member *member);
