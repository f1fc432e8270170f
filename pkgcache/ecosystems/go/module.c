#include "pkgcache/ecosystems/go/module.h"

#include <archive.h>
#include <archive_entry.h>

#include "lib/formats/json.h"

/* Go's own limit is 500 MiB. */
#define MODULE_SIZE_MAX (512 * MIB)
#define LINES_MAX (32 * MIB)
#define INFO_MAX (64 * KIB)
#define READ_SIZE (64 * KIB)

/*
 * The time in a .info is the author's commit time, which can be forged, so the first-seen time is
 * used.
 */
static void add_version(struct transform *transform, struct slice version)
{
    const struct package package = {
        .part = PART_MENTION, .name = slice_of(transform->name), .version = version};

    if (slice_starts_with(version, "v"))
        catalog_add(transform, &(struct catalog_item){version, .package = package}, false);
}

int go_build_list_catalog(struct transform *transform, struct error *error)
{
    (void)error;
    for (struct slice rest = transform->source.bytes, line, version;
         slice_next(&rest, '\n', &line);) {
        if (slice_next_word(&line, &version))
            add_version(transform, version);
        source_advance(&transform->source, rest);
    }
    return catalog_finish(transform, 0);
}

int go_build_info_catalog(struct transform *transform, struct error *error)
{
    CLEANUP(json_release)
    json_t *info = json_parse(slice_head(transform->source.bytes, INFO_MAX), NULL);

    add_version(transform, slice_of(json_text(info, "Version")));
    return catalog_finish(transform,
                          transform->writer.offset > 0
                              ? 0
                              : FAIL(error, -EBADMSG, "what it says of the version names none"));
}

int go_render_list(struct index_view *view, struct error *error)
{
    struct catalog_item item;

    (void)error;
    for (struct slice rest = keyed_records(view->catalog.bytes);
         sink_drain(&view->transform.out) && view_next(view, &rest, &item);)
        buffer_format(&view->transform.out.text, "%.*s\n", SLICE_ARGS(item.key));
    return 0;
}

/* An "h1" hash covers one line for each file, sorted by name: HEX, two spaces, NAME. */
int go_digest_mod(int file, struct checksums *sums)
{
    char line[128];

    (void)file;
    TEXT_FORMAT(line, "%s  go.mod\n", checksums_hex(sums, CHECKSUM_SHA256).text);

    const struct digest digest = digest_of(slice_of(line));
    checksums_set(sums, CHECKSUM_GO, SLICE_OF_OBJECT(digest));
    return 0;
}

static void release_reader(struct archive **reader)
{
    archive_read_free(*reader);
}

/* Appends one line for each file in the zip. Each line ends in a NUL. */
static int list_files(int file, struct hasher *hasher, struct buffer *lines)
{
    CLEANUP(release_reader) struct archive *reader = archive_read_new();
    struct archive_entry *entry;
    char piece[READ_SIZE];
    uint64_t total = 0;
    int status = reader && archive_read_support_format_zip_seekable(reader) == ARCHIVE_OK
                     ? archive_read_open_fd(reader, file, READ_SIZE)
                     : ARCHIVE_FATAL;

    while (status == ARCHIVE_OK &&
           (status = archive_read_next_header(reader, &entry)) == ARCHIVE_OK) {
        const char *name = archive_entry_pathname(entry);
        la_ssize_t got;
        while ((got = archive_read_data(reader, piece, sizeof(piece))) > 0 &&
               (total += (size_t)got) <= MODULE_SIZE_MAX)
            hasher_add(hasher, (struct slice){piece, (size_t)got});
        if (got != 0 || !name || strchr(name, '\n'))
            return -EBADMSG;

        const struct digest digest = hasher_finish(hasher);
        buffer_format(lines, "%s  %s%c", digest_format(&digest).text, name, '\0');
    }
    return status == ARCHIVE_EOF && !lines->failed ? 0 : -EBADMSG;
}

static int compare_names(const void *a, const void *b)
{
    const size_t skipped = 2 * sizeof(struct digest);
    return strcmp(*(const char *const *)a + skipped, *(const char *const *)b + skipped);
}

int go_digest_zip(int file, struct checksums *sums)
{
    CLEANUP(hasher_free) struct hasher *hasher = hasher_new();
    CLEANUP(buffer_free) struct buffer lines = BUFFER_UP_TO(LINES_MAX), pointers = lines;
    int status = hasher ? list_files(file, hasher, &lines) : -ENOMEM;

    for (struct slice rest = buffer_slice(&lines), line; slice_next(&rest, '\0', &line);)
        buffer_add(&pointers, SLICE_OF_OBJECT(line.data));
    if (status < 0 || pointers.failed || !pointers.storage)
        return -EBADMSG;

    const char **sorted = (void *)pointers.storage;
    const size_t count = buffer_size(&pointers) / sizeof(*sorted);
    qsort(sorted, count, sizeof(*sorted), compare_names);
    for (size_t i = 0; i < count; i++) {
        hasher_add(hasher, slice_of(sorted[i]));
        hasher_add(hasher, SLICE("\n"));
    }

    const struct digest digest = hasher_finish(hasher);
    checksums_set(sums, CHECKSUM_GO, SLICE_OF_OBJECT(digest));
    return 0;
}
