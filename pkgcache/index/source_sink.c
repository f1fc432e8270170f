#include "pkgcache/index/source_sink.h"

#include <sys/mman.h>
#include <zstd.h>

#include "pkgcache/index/decompress.h"

#define RELEASE_STEP (4 * MIB) /* a multiple of any page size */

enum {
    COMPRESSION_LEVEL = 1 /* the fastest, because the guest's link is inside the machine */
};

void source_advance(struct index_source *source, struct slice rest)
{
    const size_t done = (source->bytes.size - rest.size) / RELEASE_STEP * RELEASE_STEP;

    if (source->is_mapped && done != source->released)
        madvise((void *)source->bytes.data, source->bytes.size, MADV_DONTNEED);
    source->released = done;
}

struct slice source_take(struct index_source *source, struct slice *rest)
{
    const struct slice piece = slice_head(*rest, SOURCE_PIECE_SIZE);

    source_advance(source, *rest);
    *rest = slice_skip(*rest, piece.size);
    return piece;
}

int source_read(struct index_source *source, bool may_be_compressed, piece_handler *handler,
                void *context, struct error *error)
{
    struct slice rest = source->bytes, piece;
    int status;

    if (may_be_compressed && source->bytes.size > 0)
        return decompress_source(source, handler, context, error);
    do {
        piece = source_take(source, &rest);
        status = handler(context, piece, error);
    } while (status == 0 && piece.size > 0);
    return status;
}

void sink_compress(struct index_sink *sink)
{
    sink->compressor = ZSTD_createCCtx();
    if (!sink->compressor)
        sink->status = -ENOMEM;
    else
        ZSTD_CCtx_setParameter(sink->compressor, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
}

static int write_compressed(struct index_sink *sink, struct slice text, bool is_last)
{
    ZSTD_inBuffer input = {text.data, text.size, 0};
    char room[64 * KIB];
    size_t left;
    int status;

    do {
        ZSTD_outBuffer output = {room, sizeof(room), 0};
        left = ZSTD_compressStream2(sink->compressor, &output, &input,
                                    is_last ? ZSTD_e_end : ZSTD_e_continue);
        status = ZSTD_isError(left) ? -ENOMEM
                                    : temp_file_write(sink->temp, (struct slice){room, output.pos});
    } while (status == 0 && (input.pos < input.size || (is_last && left > 0)));
    return status;
}

static bool drain(struct index_sink *sink, bool is_last)
{
    const struct slice text = buffer_slice(&sink->text);

    if (sink->status < 0 || sink->text.failed)
        return false;
    if (!sink->temp || (text.size < SOURCE_PIECE_SIZE && !is_last))
        return true;
    sink->status = sink->compressor ? write_compressed(sink, text, is_last)
                                    : temp_file_write(sink->temp, text);
    sink->text.failed |= sink->temp->object.size > DECOMPRESSED_MAX;
    buffer_consume(&sink->text, text.size);
    return sink->status == 0 && !sink->text.failed;
}

bool sink_drain(struct index_sink *sink)
{
    return drain(sink, false);
}

bool sink_finish(struct index_sink *sink)
{
    return drain(sink, true);
}

void sink_free(struct index_sink *sink)
{
    buffer_free(&sink->text);
    ZSTD_freeCCtx(sink->compressor);
    sink->compressor = NULL;
}
