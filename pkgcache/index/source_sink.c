#include "pkgcache/index/source_sink.h"

#include <sys/mman.h>
#include <zstd.h>

#include "pkgcache/index/decompress.h"

#define FORGET_STEP (4 * MIB) /* a multiple of any page size */

enum {
    PACKING_LEVEL = 1 /* the fastest, because the guest's link is inside the machine */
};

void source_advance(struct source *source, struct slice rest)
{
    const size_t done = (source->whole.size - rest.size) / FORGET_STEP * FORGET_STEP;

    if (source->is_mapped && done != source->forgotten)
        madvise((void *)source->whole.data, source->whole.size, MADV_DONTNEED);
    source->forgotten = done;
}

struct slice source_take(struct source *source, struct slice *rest)
{
    const struct slice piece = slice_head(*rest, SOURCE_PIECE_SIZE);

    source_advance(source, *rest);
    *rest = slice_skip(*rest, piece.size);
    return piece;
}

int source_read(struct source *source, bool may_be_packed, piece_handler *handler, void *context,
                struct error *error)
{
    struct slice rest = source->whole, piece;
    int status;

    if (may_be_packed && source->whole.size > 0)
        return unpacking_run(source, handler, context, error);
    do {
        piece = source_take(source, &rest);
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
    if (!sink->draft || (text.size < SOURCE_PIECE_SIZE && !is_last))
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
