#include "pkgcache/ecosystems/nuget/zip.h"

#include <byteswap.h>
#include <errno.h>

#include "lib/base/cursor.h"

#define RECORD_SIGNATURE "PK\1\2"
#define END_SIGNATURE "PK\5\6"

enum {
    END_SIZE = 22, /* without the comment */
    FLAG_UTF8 = 1 << 11,
};

static uint16_t little_u16(struct cursor *cursor)
{
    return bswap_16(cursor_u16(cursor));
}

static uint32_t little_u32(struct cursor *cursor)
{
    return bswap_32(cursor_u32(cursor));
}

bool zip_next_record(struct slice *records, struct zip_record *record)
{
    struct cursor cursor = cursor_over(*records);

    if (!slice_is(cursor_bytes(&cursor, 4), RECORD_SIGNATURE))
        return false;
    cursor_bytes(&cursor, 4); /* versions */
    record->is_utf8 = little_u16(&cursor) & FLAG_UTF8;
    cursor_bytes(&cursor, 18); /* method, time, CRC and sizes */

    const size_t name_size = little_u16(&cursor), extra_size = little_u16(&cursor),
                 comment_size = little_u16(&cursor);
    cursor_bytes(&cursor, 8); /* disk and attributes */
    record->before_offset = slice_head(*records, records->size - cursor.rest.size);
    record->offset = little_u32(&cursor);
    record->after_offset = cursor_bytes(&cursor, name_size + extra_size + comment_size);
    record->name = slice_head(record->after_offset, name_size);
    if (!cursor.failed)
        *records = cursor.rest;
    return !cursor.failed;
}

/* Searches backwards, because a comment may follow the record. */
static struct slice find_end(struct slice file)
{
    for (size_t size = END_SIZE; size <= MIN(file.size, (size_t)END_SIZE + UINT16_MAX); size++)
        if (slice_starts_with(slice_skip(file, file.size - size), END_SIGNATURE))
            return slice_skip(file, file.size - size);
    return SLICE("");
}

int zip_find_directory(struct slice file, struct zip_directory *directory)
{
    const struct slice end = find_end(file), body = slice_head(file, file.size - end.size);
    struct cursor cursor = cursor_over(end);
    struct zip_record record;
    size_t found = 0;

    cursor_bytes(&cursor, 4);

    const uint32_t disks = little_u32(&cursor);
    const size_t count_on_disk = little_u16(&cursor), count = little_u16(&cursor),
                 size = little_u32(&cursor), offset = little_u32(&cursor);
    if (cursor.failed)
        return -EBADMSG;

    struct slice rest = slice_skip(body, offset);
    while (found <= count && zip_next_record(&rest, &record))
        found++;
    if (disks != 0 || count == UINT16_MAX || found != count || found != count_on_disk ||
        offset + size + rest.size != body.size)
        return -ENOTSUP;
    *directory = (struct zip_directory){
        slice_head(body, offset), slice_head(slice_skip(body, offset), size), count, rest, end};
    return 0;
}
