#include "auditd/exporter/cursor.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/text.h"

struct export_cursor export_cursor_load(int directory, const char *name)
{
    char path[128], storage[256];
    struct buffer text = BUFFER_IN(storage);
    struct slice digits, hex;
    struct export_cursor cursor;

    TEXT_FORMAT(path, "%s.cursor", name);
    if (file_read(directory, path, &text) < 0 ||
        !slice_cut(slice_trim(buffer_slice(&text)), ' ', &digits, &hex) ||
        slice_to_number(digits, 10, INT64_MAX, &cursor.seq) < 0 ||
        digest_parse(hex, &cursor.hash) < 0)
        return (struct export_cursor){0};
    return cursor;
}

int export_cursor_store(int directory, const char *name, const struct export_cursor *cursor,
                        struct error *error)
{
    char path[128], partial[128], text[128];

    TEXT_FORMAT(path, "%s.cursor", name);
    TEXT_FORMAT(partial, "%s.partial", name);
    TEXT_FORMAT(text, "%" PRIu64 " %s\n", cursor->seq, digest_format(&cursor->hash).text);

    CLEANUP(fd_close)
    int fd = openat(directory, partial, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0640);
    if (fd < 0 || fd_write_all(fd, slice_of(text)) < 0 || fdatasync(fd) < 0 ||
        renameat(directory, partial, directory, path) < 0)
        return FAIL_ERRNO(error, "cannot write export/%s", path);
    return 0;
}
