#include "pkgcache/apt/catalog.h"

#include <archive.h>

#include "lib/base/cursor.h"
#include "lib/base/text.h"
#include "lib/package/stanza.h"
#include "pkgcache/apt/release.h"

#define READ_SIZE (256 * KIB)
#define STANZA_MAX (4 * MIB)
#define INDEX_MAX GIB /* once it is unpacked */

enum {
    OFFSET_WIDTH = 4,
    WORD_MAX = 255,
};

struct builder {
    struct buffer entries;
    struct buffer offsets; /* of uint32_t */
};

static void add_item(struct builder *builder, const struct catalog_item *item)
{
    const uint32_t offset = (uint32_t)buffer_size(&builder->entries);
    const struct slice words[] = {item->name, item->version, item->architecture};
    struct slice path = item->path;

    slice_strip_prefix(&path, "./");
    if (!package_path_is_valid(path))
        return;
    buffer_add(&builder->offsets, SLICE_OF_OBJECT(offset));
    buffer_add_prefixed(&builder->entries, path, 2);
    buffer_add(&builder->entries, SLICE_OF_OBJECT(item->object.digest));
    buffer_add_integer(&builder->entries, item->object.size, 8);
    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        buffer_add_prefixed(&builder->entries, slice_head(words[i], WORD_MAX), 1);
}

static void add_source_files(struct builder *builder, struct slice stanza,
                             struct catalog_item *item)
{
    struct slice lines = stanza_field(stanza, "Checksums-Sha256"), name;
    struct slice directory = stanza_field(stanza, "Directory");
    char path[PACKAGE_PATH_MAX];

    item->architecture = SLICE("source");
    while (release_next_file(&lines, &name, &item->object)) {
        bool fits = TEXT_FORMAT(path, "%.*s/%.*s", SLICE_ARGS(directory), SLICE_ARGS(name));
        item->path = slice_of(path);
        if (fits)
            add_item(builder, item);
    }
}

static void add_stanza(struct builder *builder, struct slice stanza)
{
    struct catalog_item item = {
        .path = stanza_field(stanza, "Filename"),
        .name = stanza_field(stanza, "Package"),
        .version = stanza_field(stanza, "Version"),
        .architecture = stanza_field(stanza, "Architecture"),
    };

    if (item.path.size == 0)
        add_source_files(builder, stanza, &item);
    else if (digest_parse(stanza_field(stanza, "SHA256"), &item.object.digest) == 0 &&
             slice_to_number(stanza_field(stanza, "Size"), 10, INT64_MAX, &item.object.size) == 0)
        add_item(builder, &item);
}

/* A stanza that reaches the end of the text may go on in the next read. */
static void add_stanzas(struct builder *builder, struct buffer *text, bool is_whole)
{
    struct slice rest = buffer_slice(text), stanza;
    size_t kept = rest.size;

    for (; stanza_next(&rest, &stanza) && (is_whole || rest.size > 0); kept = rest.size)
        add_stanza(builder, stanza);
    buffer_consume(text, buffer_size(text) - kept);
}

static void release_reader(struct archive **reader)
{
    archive_read_free(*reader);
}

static int read_index(struct builder *builder, struct slice index, struct error *error)
{
    CLEANUP(release_reader) struct archive *reader = archive_read_new();
    CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(STANZA_MAX);
    struct archive_entry *entry;
    uint64_t total = 0;

    if (!reader)
        return FAIL_MEMORY(error);
    archive_read_support_filter_gzip(reader);
    archive_read_support_filter_bzip2(reader);
    archive_read_support_filter_xz(reader);
    archive_read_support_filter_zstd(reader);
    archive_read_support_format_raw(reader);
    archive_read_support_format_empty(reader);

    int opened = archive_read_open_memory(reader, index.data, index.size);
    if (opened == ARCHIVE_OK && (opened = archive_read_next_header(reader, &entry)) == ARCHIVE_EOF)
        return 0;
    for (la_ssize_t got = 1; got > 0;) {
        char *room = buffer_reserve(&text, READ_SIZE);
        if (!room || total > INDEX_MAX)
            return FAIL(error, -EFBIG, "the index, or one entry in it, is too large");
        got = opened == ARCHIVE_OK ? archive_read_data(reader, room, READ_SIZE) : -1;
        if (got < 0)
            return FAIL(error, -EBADMSG, "cannot unpack the index: %.*s",
                        SLICE_ARGS(slice_of(archive_error_string(reader))));
        total += (size_t)got;
        buffer_commit(&text, (size_t)got);
        add_stanzas(builder, &text, got == 0);
    }
    return 0;
}

static struct slice path_at(struct slice entries, size_t offset)
{
    struct cursor cursor = cursor_over(slice_skip(entries, offset));
    return cursor_prefixed(&cursor, 2);
}

static int compare_paths(const void *a, const void *b, void *builder)
{
    struct slice entries = buffer_slice(&((struct builder *)builder)->entries);
    return slice_compare(path_at(entries, *(const uint32_t *)a),
                         path_at(entries, *(const uint32_t *)b));
}

int catalog_build(struct slice index, struct buffer *out, struct error *error)
{
    struct builder builder = {BUFFER_UP_TO(out->limit), BUFFER_UP_TO(out->limit)};
    int status = index.size > 0 ? read_index(&builder, index, error) : 0;
    uint32_t *offsets = (void *)builder.offsets.storage;
    size_t count = buffer_size(&builder.offsets) / sizeof(*offsets);

    if (count > 0)
        qsort_r(offsets, count, sizeof(*offsets), compare_paths, &builder);
    buffer_add_integer(out, count, OFFSET_WIDTH);
    for (size_t i = 0; i < count; i++)
        buffer_add_integer(out, offsets[i], OFFSET_WIDTH);
    buffer_add(out, buffer_slice(&builder.entries));
    if (status == 0 && (out->failed || builder.entries.failed || builder.offsets.failed))
        status = FAIL(error, -EFBIG, "the index lists too many files");
    buffer_free(&builder.entries);
    buffer_free(&builder.offsets);
    return status;
}

static bool read_item(struct slice entry, struct catalog_item *item)
{
    struct cursor cursor = cursor_over(entry);

    item->path = cursor_prefixed(&cursor, 2);
    struct slice digest = cursor_bytes(&cursor, sizeof(item->object.digest));
    item->object.size = cursor_integer(&cursor, 8);
    item->name = cursor_prefixed(&cursor, 1);
    item->version = cursor_prefixed(&cursor, 1);
    item->architecture = cursor_prefixed(&cursor, 1);
    slice_copy(digest, &item->object.digest, sizeof(item->object.digest));
    return !cursor.failed;
}

bool catalog_find(struct slice catalog, struct slice path, struct catalog_item *item)
{
    struct cursor cursor = cursor_over(catalog);
    size_t low = 0, high = cursor_u32(&cursor);
    struct slice offsets = cursor_bytes(&cursor, high * OFFSET_WIDTH);

    while (!cursor.failed && low < high) {
        size_t middle = low + (high - low) / 2;
        struct cursor at = cursor_over(slice_skip(offsets, middle * OFFSET_WIDTH));
        size_t offset = cursor_u32(&at);
        int order = slice_compare(path_at(cursor.rest, offset), path);
        if (order == 0)
            return read_item(slice_skip(cursor.rest, offset), item);
        if (order < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return false;
}
