#include "pkgcache/index/flow.h"

#include <archive.h>
#include <sys/mman.h>
#include <zstd.h>

#define PIECE_SIZE (256 * KIB)
#define FORGET_STEP (4 * MIB) /* a multiple of any page size */
#define UNPACKED_MAX (2 * GIB)

enum {
    PACKING_LEVEL = 1 /* the guest is a bridge away */
};

void source_advance(struct source *source, struct slice rest)
{
    const size_t done = (source->whole.size - rest.size) / FORGET_STEP * FORGET_STEP;

    if (source->is_mapped && done != source->forgotten)
        madvise((void *)source->whole.data, source->whole.size, MADV_DONTNEED);
    source->forgotten = done;
}

struct reading {
    struct source *source;
    struct slice rest;
};

static struct slice take_piece(struct reading *reading)
{
    struct slice piece = slice_head(reading->rest, PIECE_SIZE);

    source_advance(reading->source, reading->rest);
    reading->rest = slice_skip(reading->rest, piece.size);
    return piece;
}

static la_ssize_t feed_unpacker(struct archive *unpacker, void *reading, const void **data)
{
    const struct slice piece = take_piece(reading);

    (void)unpacker;
    *data = piece.data;
    return (la_ssize_t)piece.size;
}

static void release_unpacker(struct archive **unpacker)
{
    archive_read_free(*unpacker);
}

static int unpack(struct reading *reading, piece_handler *handler, void *context,
                  struct error *error)
{
    CLEANUP(release_unpacker) struct archive *unpacker = archive_read_new();
    CLEANUP(buffer_free) struct buffer window = BUFFER_UP_TO(PIECE_SIZE);
    char *room = buffer_reserve(&window, PIECE_SIZE);
    struct archive_entry *entry;
    uint64_t total = 0;
    int status = 0;

    if (!unpacker || !room)
        return FAIL_MEMORY(error);
    archive_read_support_filter_gzip(unpacker);
    archive_read_support_filter_bzip2(unpacker);
    archive_read_support_filter_xz(unpacker);
    archive_read_support_filter_zstd(unpacker);
    archive_read_support_format_raw(unpacker);
    archive_read_support_format_empty(unpacker);

    int opened = archive_read_open(unpacker, reading, NULL, feed_unpacker, NULL);
    opened = opened == ARCHIVE_OK ? archive_read_next_header(unpacker, &entry) : opened;
    for (la_ssize_t got = 1; got > 0 && status == 0; total += (size_t)got) {
        got = opened == ARCHIVE_OK    ? archive_read_data(unpacker, room, PIECE_SIZE)
              : opened == ARCHIVE_EOF ? 0
                                      : -1;
        if (got < 0)
            return FAIL(error, -EBADMSG, "cannot unpack the index: %.*s",
                        SLICE_ARGS(slice_of(archive_error_string(unpacker))));
        if (total > UNPACKED_MAX)
            return FAIL(error, -EFBIG, "the index unpacks to more than 2 GiB");
        status = handler(context, (struct slice){room, (size_t)got}, error);
    }
    return status;
}

int source_read(struct source *source, bool may_be_packed, piece_handler *handler, void *context,
                struct error *error)
{
    struct reading reading = {source, source->whole};
    struct slice piece;
    int status;

    if (may_be_packed && source->whole.size > 0)
        return unpack(&reading, handler, context, error);
    do {
        piece = take_piece(&reading);
        status = handler(context, piece, error);
    } while (status == 0 && piece.size > 0);
    return status;
}

void sink_pack(struct sink *sink)
{
    sink->packer = ZSTD_createCCtx();
    if (!sink->packer)
        sink->status = -ENOMEM;
    else
        ZSTD_CCtx_setParameter(sink->packer, ZSTD_c_compressionLevel, PACKING_LEVEL);
}

static int write_packed(struct sink *sink, struct slice text, bool is_last)
{
    ZSTD_inBuffer input = {text.data, text.size, 0};
    char room[64 * KIB];
    size_t left;
    int status;

    do {
        ZSTD_outBuffer output = {room, sizeof(room), 0};
        left = ZSTD_compressStream2(sink->packer, &output, &input,
                                    is_last ? ZSTD_e_end : ZSTD_e_continue);
        status = ZSTD_isError(left) ? -ENOMEM
                                    : draft_write(sink->draft, (struct slice){room, output.pos});
    } while (status == 0 && (input.pos < input.size || (is_last && left > 0)));
    return status;
}

static bool drain(struct sink *sink, bool is_last)
{
    const struct slice text = buffer_slice(&sink->text);

    if (sink->status < 0 || sink->text.failed)
        return false;
    if (!sink->draft || (text.size < PIECE_SIZE && !is_last))
        return true;
    sink->status =
        sink->packer ? write_packed(sink, text, is_last) : draft_write(sink->draft, text);
    sink->text.failed |= sink->draft->object.size > UNPACKED_MAX;
    buffer_consume(&sink->text, text.size);
    return sink->status == 0 && !sink->text.failed;
}

bool sink_drain(struct sink *sink)
{
    return drain(sink, false);
}

bool sink_finish(struct sink *sink)
{
    return drain(sink, true);
}

void sink_free(struct sink *sink)
{
    buffer_free(&sink->text);
    ZSTD_freeCCtx(sink->packer);
    sink->packer = NULL;
}
