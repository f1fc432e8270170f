#include "pkgcache/ecosystems/apt/packages.h"

#include "lib/package/stanza.h"
#include "pkgcache/ecosystems/apt/release.h"

#define STANZA_MAX (4 * MIB)

struct apt_index_reader {
    struct transform *transform;
    struct buffer text;
};

static void add_file(struct transform *transform, struct catalog_item item,
                     const struct store_object *object)
{
    slice_strip_prefix(&item.key, "./");
    item.package.size = object->size;
    checksums_set(&item.package.checksums, CHECKSUM_SHA256, SLICE_OF_OBJECT(object->digest));
    catalog_add(transform, &item, false);
}

static void add_source_files(struct transform *transform, struct slice stanza,
                             struct catalog_item item)
{
    struct slice lines = stanza_field(stanza, "Checksums-Sha256"), name;
    struct slice directory = stanza_field(stanza, "Directory");
    char path[PACKAGE_PATH_MAX];
    struct store_object object;

    item.extra = SLICE("source");
    while (release_next_file(&lines, &name, &object)) {
        bool fits = TEXT_FORMAT(path, "%.*s/%.*s", SLICE_ARGS(directory), SLICE_ARGS(name));
        item.key = slice_of(path);
        if (fits)
            add_file(transform, item, &object);
    }
}

static void add_stanza(struct transform *transform, struct slice stanza)
{
    struct slice source = stanza_field(stanza, "Source"); /* NAME, or NAME (VERSION) */
    struct catalog_item item = {
        .key = stanza_field(stanza, "Filename"),
        .extra = slice_head(stanza_field(stanza, "Architecture"), REGISTRY_WORD_MAX),
        .package = {.name = stanza_field(stanza, "Package"),
                    .version = stanza_field(stanza, "Version")},
    };
    struct store_object object;

    slice_next_word(&source, &item.package.source_name);
    if (slice_cut(source, '(', NULL, &source))
        slice_cut(source, ')', &item.package.source_version, NULL);
    if (item.key.size == 0)
        add_source_files(transform, stanza, item);
    else if (digest_parse(stanza_field(stanza, "SHA256"), &object.digest) == 0 &&
             slice_to_number(stanza_field(stanza, "Size"), 10, INT64_MAX, &object.size) == 0)
        add_file(transform, item, &object);
}

/* A stanza that reaches the end of a piece is kept, because it may continue in the next piece. */
static int read_piece(void *context, struct slice piece, struct error *error)
{
    struct apt_index_reader *reader = context;

    buffer_add(&reader->text, piece);

    struct slice rest = buffer_slice(&reader->text), stanza;
    size_t kept = rest.size;
    for (; stanza_next(&rest, &stanza) && (piece.size == 0 || rest.size > 0); kept = rest.size)
        add_stanza(reader->transform, stanza);
    buffer_consume(&reader->text, buffer_size(&reader->text) - kept);
    return reader->text.failed || !sink_drain(&reader->transform->out)
               ? FAIL(error, -EFBIG, "the index, or one entry in it, is too large")
               : 0;
}

int apt_build_catalog(struct transform *transform, struct error *error)
{
    struct apt_index_reader reader = {transform, BUFFER_UP_TO(STANZA_MAX)};
    int status = source_read(&transform->source, true, read_piece, &reader, error);

    buffer_free(&reader.text);
    return catalog_finish(transform, status);
}
