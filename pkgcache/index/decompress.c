#include "pkgcache/index/decompress.h"

#include <archive.h>
#include <lzma.h>

#define XZ_MEMORY_MAX (128 * MIB) /* `xz -9` needs 65 MiB */

struct index_decompressor {
    struct index_source *source;
    struct slice rest;
    struct archive *archive;
    lzma_stream xz; /* used directly, because libarchive puts no memory limit on xz */
    bool has_ended;
};

static void release(struct index_decompressor *decompressor)
{
    archive_read_free(decompressor->archive);
    lzma_end(&decompressor->xz);
}

static la_ssize_t feed_archive(struct archive *archive, void *owner, const void **data)
{
    struct index_decompressor *decompressor = owner;
    const struct slice piece = source_take(decompressor->source, &decompressor->rest);

    (void)archive;
    *data = piece.data;
    return (la_ssize_t)piece.size;
}

static int fail_in_archive(const struct index_decompressor *decompressor, struct error *error)
{
    return FAIL(error, -EBADMSG, "cannot unpack the index: %.*s",
                SLICE_ARGS(slice_of(archive_error_string(decompressor->archive))));
}

static int start(struct index_decompressor *decompressor, struct error *error)
{
    struct archive_entry *entry;

    if (slice_starts_with(decompressor->rest, "\3757zXZ"))
        return lzma_stream_decoder(&decompressor->xz, XZ_MEMORY_MAX, LZMA_CONCATENATED) == LZMA_OK
                   ? 0
                   : FAIL_MEMORY(error);

    struct archive *archive = decompressor->archive = archive_read_new();
    if (!archive)
        return FAIL_MEMORY(error);
    archive_read_support_filter_gzip(archive);
    archive_read_support_filter_bzip2(archive);
    archive_read_support_filter_zstd(archive);
    archive_read_support_format_raw(archive);
    archive_read_support_format_empty(archive);

    int opened = archive_read_open(archive, decompressor, NULL, feed_archive, NULL);
    opened = opened == ARCHIVE_OK ? archive_read_next_header(archive, &entry) : opened;
    decompressor->has_ended = opened == ARCHIVE_EOF;
    return opened == ARCHIVE_OK || opened == ARCHIVE_EOF ? 0 : fail_in_archive(decompressor, error);
}

static ssize_t read_xz(struct index_decompressor *decompressor, char *room, struct error *error)
{
    lzma_stream *xz = &decompressor->xz;
    lzma_ret result = LZMA_OK;

    xz->next_out = (uint8_t *)room;
    xz->avail_out = SOURCE_PIECE_SIZE;
    while (result == LZMA_OK && xz->avail_out > 0) {
        if (xz->avail_in == 0) {
            const struct slice piece = source_take(decompressor->source, &decompressor->rest);
            xz->next_in = (const uint8_t *)piece.data;
            xz->avail_in = piece.size;
        }
        result = lzma_code(xz, decompressor->rest.size > 0 ? LZMA_RUN : LZMA_FINISH);
    }
    decompressor->has_ended = result == LZMA_STREAM_END;
    if (result == LZMA_OK || result == LZMA_STREAM_END)
        return (ssize_t)(SOURCE_PIECE_SIZE - xz->avail_out);
    return FAIL(error, -EBADMSG, "cannot unpack the index: %s",
                result == LZMA_MEMLIMIT_ERROR ? "it needs too much memory" : "it is not whole xz");
}

static ssize_t read_some(struct index_decompressor *decompressor, char *room, struct error *error)
{
    if (decompressor->has_ended)
        return 0;
    if (!decompressor->archive)
        return read_xz(decompressor, room, error);

    const la_ssize_t got = archive_read_data(decompressor->archive, room, SOURCE_PIECE_SIZE);
    return got < 0 ? fail_in_archive(decompressor, error) : got;
}

int decompress_source(struct index_source *source, piece_handler *handler, void *context,
                      struct error *error)
{
    CLEANUP(release)
    struct index_decompressor decompressor = {source, source->bytes, .xz = LZMA_STREAM_INIT};
    CLEANUP(buffer_free) struct buffer piece = BUFFER_UP_TO(SOURCE_PIECE_SIZE);
    char *room = buffer_reserve(&piece, SOURCE_PIECE_SIZE);
    int status = room ? start(&decompressor, error) : FAIL_MEMORY(error);
    uint64_t total = 0;

    for (ssize_t got = 1; got > 0 && status == 0;) {
        if ((got = read_some(&decompressor, room, error)) < 0)
            return (int)got;
        total += (size_t)got;
        if (total > DECOMPRESSED_MAX || !decompress_ratio_is_plausible(source->bytes.size, total))
            return FAIL(error, -EFBIG,
                        "the index unpacks to more than 2 GiB, or 200 times its size");
        status = handler(context, (struct slice){room, (size_t)got}, error);
    }
    return status;
}
