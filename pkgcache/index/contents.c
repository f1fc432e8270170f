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
    uint64_t *skipped_size; /* shared by an archive and those inside it */
    bool is_link;
};

struct nested_archive {
    struct archive *outer;
    char piece[READ_SIZE];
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

static struct archive *create_tar_reader(void)
{
    struct archive *reader = archive_read_new();

    if (!reader)
        return NULL;
    archive_read_support_filter_gzip(reader);
    archive_read_support_filter_bzip2(reader);
    archive_read_support_filter_zstd(reader);
    archive_read_support_format_tar(reader);
    /* Some installers, such as Yarn 1, unpack members that follow the end marker. */
    archive_read_set_format_option(reader, "tar", "read_concatenated_archives", "1");
    return reader;
}

static int walk(struct archive_member *member, member_visitor *visit, void *context)
{
    struct archive *reader = member->reader;
    struct archive_entry *entry;

    for (size_t count = 0; count < MEMBERS_MAX; count++) {
        /* A warning is about a name that is not ASCII, which none of the wanted members has. */
        const int header = archive_read_next_header(reader, &entry);
        if (header != ARCHIVE_OK && header != ARCHIVE_WARN)
            return header == ARCHIVE_EOF ? 0 : -EBADMSG;

        member->is_link =
            archive_entry_filetype(entry) == AE_IFLNK || archive_entry_hardlink(entry);

        const int status = visit(context, slice_of(archive_entry_pathname(entry)), member);
        if (status != 0)
            return status;
        if (!skip_data(reader, member->skipped_size))
            break;
    }
    return -EFBIG;
}

/* The first bytes choose the format. libarchive would take a file that is also a tar as a tar. */
static struct archive *create_reader_for(struct slice archive)
{
    const bool is_ar = slice_starts_with(archive, "!<arch>\n");

    if (!is_ar && !slice_starts_with(archive, "PK\3\4"))
        return create_tar_reader();

    struct archive *reader = archive_read_new();
    if (reader)
        (is_ar ? archive_read_support_format_ar : archive_read_support_format_zip_seekable)(reader);
    return reader;
}

int contents_walk(struct slice archive, member_visitor *visit, void *context)
{
    uint64_t skipped_size = 0;
    CLEANUP(release_member)
    struct archive_member member = {create_reader_for(archive), .skipped_size = &skipped_size};

    if (!member.reader)
        return -ENOMEM;
    if (archive.size == 0 ||
        archive_read_open_memory(member.reader, archive.data, archive.size) != ARCHIVE_OK)
        return -EBADMSG;
    return walk(&member, visit, context);
}

static la_ssize_t read_outer(struct archive *reader, void *context, const void **piece)
{
    struct nested_archive *nested = context;

    (void)reader;
    *piece = nested->piece;
    return archive_read_data(nested->outer, nested->piece, sizeof(nested->piece));
}

int contents_walk_member(struct archive_member *member, member_visitor *visit, void *context)
{
    struct nested_archive nested = {.outer = member->reader};
    CLEANUP(release_member)
    struct archive_member inner = {create_tar_reader(), .skipped_size = member->skipped_size};

    if (!inner.reader)
        return -ENOMEM;
    if (archive_read_open(inner.reader, &nested, NULL, read_outer, NULL) != ARCHIVE_OK)
        return -EBADMSG;
    return walk(&inner, visit, context);
}

bool contents_is_link(const struct archive_member *member)
{
    return member->is_link;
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
