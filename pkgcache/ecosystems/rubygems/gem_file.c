/*
 * RubyGems has a tar reader of its own, which ignores extended headers. libarchive obeys them, so
 * with contents_walk() an author could show this module other members than those that Ruby
 * installs. The headers are therefore read here, as RubyGems reads them.
 */
#include "pkgcache/ecosystems/rubygems/gem_file.h"

#include "pkgcache/ecosystems/rubygems/gemspec.h"

#define GEMSPEC_SIZE_MAX (10 * MIB) /* as in RubyGems */

enum {
    BLOCK_SIZE = 512
};

struct tar_header {
    struct slice name, prefix;
    uint64_t size, padding;
};

/* Finds the headers of a tar archive that arrives in pieces. */
struct plugin_search {
    struct buffer block;
    uint64_t to_skip;
    struct package_contents *contents;
};

static struct slice take_field(struct cursor *cursor, size_t size)
{
    struct slice field = cursor_bytes(cursor, size);

    while (field.size > 0 && (field.data[field.size - 1] == '\0' || slice_ends_with(field, " ")))
        field.size--;
    return field;
}

/* The blocks of zeros at an archive's end are read as empty members with no name. */
static int read_header(struct slice block, struct tar_header *header)
{
    struct cursor cursor = cursor_over(block);

    *header = (struct tar_header){.name = take_field(&cursor, 100)};
    cursor_bytes(&cursor, 24); /* the mode and the owner */

    const struct slice size = slice_trim(take_field(&cursor, 12));
    cursor_bytes(&cursor, 209); /* from the time to the device */
    header->prefix = take_field(&cursor, 155);
    if (cursor.failed || (size.size > 0 && slice_to_number(size, 8, INT64_MAX, &header->size) < 0))
        return -EBADMSG;
    header->padding = (BLOCK_SIZE - header->size % BLOCK_SIZE) % BLOCK_SIZE;
    return 0;
}

static bool names_plugin(struct slice path)
{
    for (struct slice segment; slice_next(&path, '/', &segment);) {
        slice_cut(segment, '.', &segment, NULL);
        if (slice_is_nocase(segment, "rubygems_plugin"))
            return true;
    }
    return false;
}

static int search_piece(void *context, struct slice piece, struct error *error)
{
    struct plugin_search *search = context;
    struct tar_header header;

    while (piece.size > 0) {
        const size_t skipped = MIN(search->to_skip, piece.size);
        const struct slice part =
            slice_head(slice_skip(piece, skipped), BLOCK_SIZE - buffer_size(&search->block));
        search->to_skip -= skipped;
        buffer_add(&search->block, part);
        piece = slice_skip(piece, skipped + part.size);
        if (buffer_size(&search->block) < BLOCK_SIZE)
            continue;
        if (read_header(buffer_slice(&search->block), &header) < 0)
            return FAIL(error, -EBADMSG, "it is not a tar archive");
        search->contents->runs_code |= names_plugin(header.name) || names_plugin(header.prefix);
        search->to_skip = header.size + header.padding;
        buffer_clear(&search->block);
    }
    return 0;
}

static int find_plugin(struct slice data, struct package_contents *contents)
{
    char block[BLOCK_SIZE];
    struct plugin_search search = {BUFFER_IN(block), .contents = contents};

    return source_read(&(struct index_source){.bytes = data}, true, search_piece, &search,
                       &(struct error){0});
}

static int append_piece(void *out, struct slice piece, struct error *error)
{
    buffer_add(out, piece);
    return ((struct buffer *)out)->failed ? FAIL(error, -EFBIG, "it is too large") : 0;
}

static int read_metadata(struct slice data, struct package_contents *contents)
{
    CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(GEMSPEC_SIZE_MAX);
    const int status = source_read(&(struct index_source){.bytes = data}, true, append_piece, &text,
                                   &(struct error){0});

    return status < 0 ? status : rubygems_read_gemspec(buffer_slice(&text), contents);
}

/* A gem with two of either member is unreadable, since installers differ in which one they take. */
int rubygems_examine(struct slice file, struct package_contents *contents)
{
    struct slice metadata = {0}, data = {0};

    for (struct cursor cursor = cursor_over(file); cursor_more(&cursor);) {
        struct tar_header header;
        if (read_header(cursor_bytes(&cursor, BLOCK_SIZE), &header) < 0)
            return -EBADMSG;

        const struct slice member = cursor_bytes(&cursor, header.size);
        struct slice *wanted = NULL;
        cursor_bytes(&cursor, header.padding);
        if (slice_is_among(header.name, "metadata metadata.gz"))
            wanted = &metadata;
        else if (slice_is(header.name, "data.tar.gz"))
            wanted = &data;
        if (cursor.failed || header.prefix.size > 0 || (wanted && wanted->data))
            return -EBADMSG;
        if (wanted)
            *wanted = member;
    }

    const int status = read_metadata(metadata, contents);
    if (status < 0)
        return status;
    return data.size > 0 ? find_plugin(data, contents) : -EBADMSG;
}
