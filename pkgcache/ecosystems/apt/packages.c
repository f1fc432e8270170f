#include "pkgcache/ecosystems/apt/packages.h"

#include "lib/package/stanza.h"
#include "pkgcache/ecosystems/apt/release.h"

#define STANZA_MAX (4 * MIB)

struct reading {
    struct derivation *derivation;
    struct buffer text;
};

static void add_file(struct derivation *derivation, struct item item, const struct object *object)
{
    slice_strip_prefix(&item.key, "./");
    item.package.size = object->size;
    checksums_set(&item.package.checksums, CHECKSUM_SHA256, SLICE_OF_OBJECT(object->digest));
    catalog_add(derivation, &item, false);
}

static void add_source_files(struct derivation *derivation, struct slice stanza, struct item item)
{
    struct slice lines = stanza_field(stanza, "Checksums-Sha256"), name;
    struct slice directory = stanza_field(stanza, "Directory");
    char path[PACKAGE_PATH_MAX];
    struct object object;

    item.extra = SLICE("source");
    while (release_next_file(&lines, &name, &object)) {
        bool fits = TEXT_FORMAT(path, "%.*s/%.*s", SLICE_ARGS(directory), SLICE_ARGS(name));
        item.key = slice_of(path);
        if (fits)
            add_file(derivation, item, &object);
    }
}

static void add_stanza(struct derivation *derivation, struct slice stanza)
{
    struct slice source = stanza_field(stanza, "Source"); /* NAME, or NAME (VERSION) */
    struct item item = {
        .key = stanza_field(stanza, "Filename"),
        .extra = slice_head(stanza_field(stanza, "Architecture"), REGISTRY_WORD_MAX),
        .package = {.name = stanza_field(stanza, "Package"),
                    .version = stanza_field(stanza, "Version")},
    };
    struct object object;

    slice_next_word(&source, &item.package.source_name);
    if (slice_cut(source, '(', NULL, &source))
        slice_cut(source, ')', &item.package.source_version, NULL);
    if (item.key.size == 0)
        add_source_files(derivation, stanza, item);
    else if (digest_parse(stanza_field(stanza, "SHA256"), &object.digest) == 0 &&
             slice_to_number(stanza_field(stanza, "Size"), 10, INT64_MAX, &object.size) == 0)
        add_file(derivation, item, &object);
}

/* A stanza that reaches the end of a piece is kept, because it may continue in the next piece. */
static int read_piece(void *context, struct slice piece, struct error *error)
{
    struct reading *reading = context;

    buffer_add(&reading->text, piece);

    struct slice rest = buffer_slice(&reading->text), stanza;
    size_t kept = rest.size;
    for (; stanza_next(&rest, &stanza) && (piece.size == 0 || rest.size > 0); kept = rest.size)
        add_stanza(reading->derivation, stanza);
    buffer_consume(&reading->text, buffer_size(&reading->text) - kept);
    return reading->text.failed || !sink_drain(&reading->derivation->out)
               ? FAIL(error, -EFBIG, "the index, or one entry in it, is too large")
               : 0;
}

int apt_catalogue(struct derivation *derivation, struct error *error)
{
    struct reading reading = {derivation, BUFFER_UP_TO(STANZA_MAX)};
    int status = source_read(&derivation->source, true, read_piece, &reading, error);

    buffer_free(&reading.text);
    return catalog_finish(derivation, status);
}
