#include "pkgcache/index/contents.h"

#include <archive.h>
#include <archive_entry.h>

#define MEMBER_SIZE_MAX (32 * MIB)
#define READ_SIZE (64 * KIB)

enum {
    MEMBERS_MAX = 1000000
};

struct archive_member {
    struct archive *reader;
};

static void release_member(struct archive_member *member)
{
    archive_read_free(member->reader);
}

/* Reads past the rest of the member by hand, because libarchive's own skipping has no limit. */
static bool skip_data(struct archive *reader, uint64_t *total)
{
    const void *block;
    la_int64_t offset;
    size_t size;
    int status;

    if ((archive_format(reader) & ARCHIVE_FORMAT_BASE_MASK) != ARCHIVE_FORMAT_TAR)
        return true;
    while ((status = archive_read_data_block(reader, &block, &size, &offset)) == ARCHIVE_OK)
        if ((*total += size) > 4 * DECOMPRESSED_MAX)
            return false;
    return status == ARCHIVE_EOF;
}

int contents_walk(struct slice archive, member_visitor *visit, void *context)
{
    CLEANUP(release_member) struct archive_member member = {archive_read_new()};
    struct archive *reader = member.reader;
    struct archive_entry *entry;
    uint64_t total = 0;

    if (!reader)
        return -ENOMEM;
    archive_read_support_filter_gzip(reader);
    archive_read_support_filter_bzip2(reader);
    archive_read_support_filter_zstd(reader);
    archive_read_support_format_tar(reader);
    archive_read_support_format_ar(reader);
    archive_read_support_format_zip_seekable(reader);
    if (archive.size == 0 ||
        archive_read_open_memory(reader, archive.data, archive.size) != ARCHIVE_OK)
        return -EBADMSG;
    for (size_t count = 0; count < MEMBERS_MAX; count++) {
        /* A warning is about a name that is not ASCII, which none of the wanted members has. */
        const int header = archive_read_next_header(reader, &entry);
        if (header != ARCHIVE_OK && header != ARCHIVE_WARN)
            return header == ARCHIVE_EOF ? 0 : -EBADMSG;

        const int status = visit(context, slice_of(archive_entry_pathname(entry)), &member);
        if (status != 0)
            return status;
        if (!skip_data(reader, &total))
            break;
    }
    return -EFBIG;
}

int contents_read(struct archive_member *member, struct buffer *out)
{
    la_ssize_t got = 1;

    *out = BUFFER_UP_TO(MEMBER_SIZE_MAX);
    for (char *room; got > 0 && (room = buffer_reserve(out, READ_SIZE));) {
        got = archive_read_data(member->reader, room, READ_SIZE);
        buffer_commit(out, (size_t)MAX(got, 0));
    }
    return got == 0 ? 0 : -EBADMSG;
}

static int append_piece(void *out, struct slice piece, struct error *error)
{
    buffer_add(out, piece);
    return ((struct buffer *)out)->failed ? FAIL(error, -EFBIG, "it is too large") : 0;
}

int contents_unpack(struct archive_member *member, struct buffer *out)
{
    CLEANUP(buffer_free) struct buffer packed = {0};
    struct error error;

    *out = BUFFER_UP_TO(MEMBER_SIZE_MAX);
    if (contents_read(member, &packed) < 0)
        return -EBADMSG;
    return source_read(&(struct index_source){.bytes = buffer_slice(&packed)}, true, append_piece,
                       out, &error);
}

bool contents_is_below_top(struct slice name, const char *wanted)
{
    struct slice segment, found = {0};

    if (!slice_cut(name, '/', NULL, &name))
        return false;
    while (slice_next(&name, '/', &segment)) {
        if (segment.size == 0 || slice_is(segment, "."))
            continue;
        if (found.size > 0)
            return false;
        found = segment;
    }
    return slice_is_nocase(found, wanted);
}
