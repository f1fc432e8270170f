/*
 * Reads the central directory of a zip archive (APPNOTE.TXT, 4.3.12 and 4.3.16). NuGet takes the
 * names of a package's files from there, and its content hash needs the records' own bytes.
 * libarchive gives neither.
 */
#pragma once

#include "lib/base/slice.h"

struct zip_directory {
    struct slice entries; /* all that comes before the directory */
    struct slice records;
    size_t count;
    struct slice gap; /* between the records and the end record, where Zip64 has its own */
    struct slice end; /* the end record, with the archive's comment */
};

struct zip_record {
    struct slice before_offset, after_offset; /* the record's bytes */
    uint32_t offset;                          /* of the entry */
    struct slice name;
    bool is_utf8;
};

/*
 * Fails with -EBADMSG if the file is no zip archive, and with -ENOTSUP if its directory is damaged,
 * or can be found only through Zip64.
 */
MUST_CHECK int zip_find_directory(struct slice file, struct zip_directory *directory);

/* Takes the next record off a directory's `records`. */
bool zip_next_record(struct slice *records, struct zip_record *record);
