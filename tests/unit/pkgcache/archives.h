/* Builds archives in memory, for unit tests and fuzzers. */
#pragma once

#include <archive.h>
#include <archive_entry.h>

#include "lib/base/buffer.h"

struct test_member {
    const char *name; /* NULL ends a list. "symlink" and "hardlink" at its end make a link. */
    struct slice contents;
};

static inline la_ssize_t append_to_archive(struct archive *writer, void *out, const void *data,
                                           size_t size)
{
    (void)writer;
    buffer_add(out, (struct slice){data, size});
    return (la_ssize_t)size;
}

/* `format` is one of libarchive's names, such as "zip". The caller frees `out`. */
static inline void build_archive(const char *format, const struct test_member *members,
                                 struct buffer *out)
{
    struct archive *writer = archive_write_new();

    *out = BUFFER_UP_TO(16 * MIB);
    INVARIANT(archive_write_set_format_by_name(writer, format) == ARCHIVE_OK);
    archive_write_set_bytes_in_last_block(writer, 1);
    INVARIANT(archive_write_open(writer, out, NULL, append_to_archive, NULL) == ARCHIVE_OK);
    for (; members->name; members++) {
        struct archive_entry *entry = archive_entry_new();
        archive_entry_set_pathname(entry, members->name);
        archive_entry_set_mode(entry, AE_IFREG | 0644);
        if (slice_ends_with(slice_of(members->name), "symlink")) {
            archive_entry_set_filetype(entry, AE_IFLNK);
            archive_entry_set_symlink(entry, "target");
        } else if (slice_ends_with(slice_of(members->name), "hardlink")) {
            archive_entry_set_hardlink(entry, "target");
        }
        archive_entry_set_size(entry, (la_int64_t)members->contents.size);
        INVARIANT(archive_write_header(writer, entry) == ARCHIVE_OK);
        if (members->contents.size > 0)
            archive_write_data(writer, members->contents.data, members->contents.size);
        archive_entry_free(entry);
    }
    archive_write_free(writer);
}
