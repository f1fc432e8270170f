#include "lib/http/coding.h"

#define ZLIB_CONST
#define ZSTD_STATIC_LINKING_ONLY /* for its custom allocator */

#include <brotli/decode.h>
#include <brotli/encode.h>
#include <errno.h>
#include <stdlib.h>
#include <zlib.h>
#include <zstd.h>

#define GZIP_MAGIC "\x1f\x8b"
#define ENCODE_STEP (16 * KIB)
#define ENCODER_SIZE (256 * KIB) /* about the most that any takes with the settings below */

enum {
    ZSTD_WINDOW_LOG_MAX = 23, /* 8 MiB, the limit for HTTP (RFC 9659) */
    ENCODER_WINDOW_LOG = 14,
    ZLIB_GZIP = 16, /* added to the window's bits, it selects gzip's framing */
    ZLIB_MEMORY_LEVEL = 7,
};

enum content_coding coding_find(struct slice name)
{
    static const struct {
        const char *name;
        enum content_coding coding;
    } known[] = {
        {"gzip", CODING_GZIP}, {"x-gzip", CODING_GZIP}, {"deflate", CODING_DEFLATE},
        {"br", CODING_BROTLI}, {"zstd", CODING_ZSTD},
    };
    static const char *const unsupported[] = {
        "aes128gcm", "bzip2", "compress", "dcb",          "dcz",        "exi", "lz4",
        "lzma",      "sdch",  "snappy",   "pack200-gzip", "x-compress", "xz"};

    for (size_t i = 0; i < ARRAY_SIZE(known); i++)
        if (slice_is_nocase(name, known[i].name))
            return known[i].coding;
    for (size_t i = 0; i < ARRAY_SIZE(unsupported); i++)
        if (slice_is_nocase(name, unsupported[i]))
            return CODING_UNSUPPORTED;
    return CODING_IDENTITY;
}

enum content_coding coding_of(const struct http_fields *fields)
{
    enum content_coding found = CODING_IDENTITY;
    struct slice name;

    for (size_t i = 0; i < fields->count; i++) {
        if (!slice_is_nocase(fields->items[i].name, "Content-Encoding"))
            continue;
        for (struct slice rest = fields->items[i].value; slice_next(&rest, ',', &name);) {
            const enum content_coding coding = coding_find(slice_trim(name));
            if (coding != CODING_IDENTITY)
                found = found == CODING_IDENTITY ? coding : CODING_UNSUPPORTED;
        }
    }
    return found;
}

size_t coding_lag(enum content_coding coding)
{
    return coding == CODING_ZSTD ? ZSTD_BLOCKSIZE_MAX + KIB : 0;
}

/* ---- Decoding ---- */

struct coding_decoder {
    enum content_coding coding;
    size_t *budget;
    bool is_out_of_memory;
    enum {
        DECODER_AT_START, /* zlib only: the first two bytes will tell the framing */
        DECODER_INSIDE,
        DECODER_AT_END,    /* gzip and zstd may go on with another member */
        DECODER_COPYING,   /* the body is labelled gzip, but is not compressed */
        DECODER_AFTER_END, /* what follows the last stream is copied too */
    } state;
    bool has_zlib;
    z_stream zlib;
    BrotliDecoderState *brotli;
    ZSTD_DCtx *zstd;
};

/* Precedes each allocation, so that it can be wiped and returned to the budget. */
union allocation_header {
    size_t size;
    max_align_t alignment;
};

static void *allocate(void *owner, size_t size)
{
    struct coding_decoder *decoder = owner;
    union allocation_header *header =
        size <= *decoder->budget ? malloc(sizeof(*header) + size) : NULL;

    if (!header) {
        decoder->is_out_of_memory = true;
        return NULL;
    }
    header->size = size;
    *decoder->budget -= size;
    return header + 1;
}

static void *allocate_array(void *owner, unsigned count, unsigned size)
{
    return allocate(owner, (size_t)count * size);
}

static void wipe_and_free(void *owner, void *memory)
{
    if (!memory)
        return;

    union allocation_header *header = (union allocation_header *)memory - 1;
    *((struct coding_decoder *)owner)->budget += header->size;
    explicit_bzero(memory, header->size);
    free(header);
}

struct coding_decoder *coding_decoder_new(enum content_coding coding, size_t *budget)
{
    struct coding_decoder *decoder = calloc(1, sizeof(*decoder));

    if (!decoder)
        return NULL;
    decoder->coding = coding;
    decoder->budget = budget;
    decoder->zlib = (z_stream){.zalloc = allocate_array, .zfree = wipe_and_free, .opaque = decoder};
    if (coding == CODING_BROTLI)
        decoder->brotli = BrotliDecoderCreateInstance(allocate, wipe_and_free, decoder);
    if (coding == CODING_ZSTD)
        decoder->zstd =
            ZSTD_createDCtx_advanced((ZSTD_customMem){allocate, wipe_and_free, decoder});
    if (decoder->zstd)
        ZSTD_DCtx_setParameter(decoder->zstd, ZSTD_d_windowLogMax, ZSTD_WINDOW_LOG_MAX);
    if (!decoder->is_out_of_memory)
        return decoder;
    coding_decoder_free(decoder);
    return NULL;
}

void coding_decoder_free(struct coding_decoder *decoder)
{
    if (!decoder)
        return;
    if (decoder->has_zlib)
        inflateEnd(&decoder->zlib);
    if (decoder->brotli)
        BrotliDecoderDestroyInstance(decoder->brotli);
    ZSTD_freeDCtx(decoder->zstd);
    free(decoder);
}

/* "deflate" should have zlib's framing (RFC 1950), but some servers send none. */
static bool has_zlib_header(struct slice input)
{
    const unsigned first = (uint8_t)input.data[0], second = (uint8_t)input.data[1];
    return (first & 0x0f) == Z_DEFLATED && first >> 4 <= 7 && (first << 8 | second) % 31 == 0;
}

/* Looks at the first two bytes of a stream, or of what follows one. */
static int choose_zlib_state(struct coding_decoder *decoder, struct slice input)
{
    const bool is_gzip = decoder->coding == CODING_GZIP && slice_starts_with(input, GZIP_MAGIC);

    if (decoder->state == DECODER_AT_END) {
        decoder->state = is_gzip ? DECODER_INSIDE : DECODER_AFTER_END;
        return inflateReset(&decoder->zlib);
    }
    if (decoder->coding == CODING_GZIP && !is_gzip && !has_zlib_header(input)) {
        decoder->state = DECODER_COPYING;
        return Z_OK;
    }

    int bits = is_gzip ? MAX_WBITS + ZLIB_GZIP : MAX_WBITS;
    if (!is_gzip && !has_zlib_header(input))
        bits = -MAX_WBITS;

    const int status = inflateInit2(&decoder->zlib, bits);
    decoder->has_zlib = status == Z_OK;
    decoder->state = DECODER_INSIDE;
    return status;
}

static size_t copy_input(struct slice *input, char *out, size_t size)
{
    const struct slice taken = slice_head(*input, size);

    slice_copy(taken, out, taken.size);
    *input = slice_skip(*input, taken.size);
    return taken.size;
}

static ssize_t decode_zlib(struct coding_decoder *decoder, struct slice *input, char *out,
                           size_t size)
{
    z_stream *zlib = &decoder->zlib;
    size_t written = 0;

    while (written < size) {
        if (decoder->state == DECODER_AT_START || decoder->state == DECODER_AT_END) {
            if (input->size < strlen(GZIP_MAGIC))
                break;
            if (choose_zlib_state(decoder, *input) != Z_OK)
                return -EBADMSG;
        }
        if (decoder->state != DECODER_INSIDE)
            return (ssize_t)(written + copy_input(input, out + written, size - written));
        zlib->next_in = (const Bytef *)input->data;
        zlib->avail_in = (uInt)input->size;
        zlib->next_out = (Bytef *)out + written;
        zlib->avail_out = (uInt)(size - written);

        const int status = inflate(zlib, Z_SYNC_FLUSH);
        *input = slice_skip(*input, input->size - zlib->avail_in);
        written = size - zlib->avail_out;
        if (status != Z_STREAM_END)
            return status == Z_OK || status == Z_BUF_ERROR ? (ssize_t)written : -EBADMSG;
        decoder->state = DECODER_AT_END;
    }
    return (ssize_t)written;
}

static ssize_t decode_brotli(struct coding_decoder *decoder, struct slice *input, char *out,
                             size_t size)
{
    const uint8_t *next_in = (const uint8_t *)input->data;
    uint8_t *next_out = (uint8_t *)out;
    size_t left = input->size, room = size;
    const BrotliDecoderResult result =
        BrotliDecoderDecompressStream(decoder->brotli, &left, &next_in, &room, &next_out, NULL);

    if (result == BROTLI_DECODER_RESULT_SUCCESS)
        decoder->state = DECODER_AT_END;
    *input = slice_skip(*input, input->size - left);
    if (decoder->state == DECODER_AT_END)
        room -= copy_input(input, (char *)next_out, room);
    return result == BROTLI_DECODER_RESULT_ERROR ? -EBADMSG : (ssize_t)(size - room);
}

static ssize_t decode_zstd(struct coding_decoder *decoder, struct slice *input, void *out,
                           size_t size)
{
    ZSTD_inBuffer from = {input->data, input->size, 0};
    ZSTD_outBuffer to = {out, size, 0};

    if (input->size == 0 && decoder->state == DECODER_AT_END)
        return 0;
    do {
        const size_t result = ZSTD_decompressStream(decoder->zstd, &to, &from);
        if (ZSTD_isError(result))
            return -EBADMSG;
        decoder->state = result == 0 ? DECODER_AT_END : DECODER_INSIDE;
    } while (from.pos < from.size && to.pos < to.size);
    *input = slice_skip(*input, from.pos);
    return (ssize_t)to.pos;
}

ssize_t coding_decode(struct coding_decoder *decoder, struct slice *input, char *out, size_t size)
{
    ssize_t written;

    if (decoder->coding == CODING_BROTLI)
        written = decode_brotli(decoder, input, out, size);
    else if (decoder->coding == CODING_ZSTD)
        written = decode_zstd(decoder, input, out, size);
    else
        written = decode_zlib(decoder, input, out, size);
    return written < 0 && decoder->is_out_of_memory ? -ENOMEM : written;
}

bool coding_decoder_is_complete(const struct coding_decoder *decoder)
{
    return decoder->state != DECODER_AT_START && decoder->state != DECODER_INSIDE;
}

/* ---- Encoding ---- */

struct coding_encoder {
    size_t *budget;
    bool has_zlib;
    z_stream zlib;
    BrotliEncoderState *brotli;
    ZSTD_CCtx *zstd;
};

static bool start_encoder(struct coding_encoder *encoder, enum content_coding coding)
{
    if (coding == CODING_BROTLI)
        return (encoder->brotli = BrotliEncoderCreateInstance(NULL, NULL, NULL)) &&
               BrotliEncoderSetParameter(encoder->brotli, BROTLI_PARAM_QUALITY, 0) &&
               BrotliEncoderSetParameter(encoder->brotli, BROTLI_PARAM_LGWIN, ENCODER_WINDOW_LOG);
    if (coding == CODING_ZSTD)
        return (encoder->zstd = ZSTD_createCCtx()) &&
               !ZSTD_isError(ZSTD_CCtx_setParameter(encoder->zstd, ZSTD_c_compressionLevel, 1)) &&
               !ZSTD_isError(
                   ZSTD_CCtx_setParameter(encoder->zstd, ZSTD_c_windowLog, ENCODER_WINDOW_LOG));
    encoder->has_zlib = deflateInit2(&encoder->zlib, Z_BEST_SPEED, Z_DEFLATED,
                                     ENCODER_WINDOW_LOG + (coding == CODING_GZIP ? ZLIB_GZIP : 0),
                                     ZLIB_MEMORY_LEVEL, Z_DEFAULT_STRATEGY) == Z_OK;
    return encoder->has_zlib;
}

struct coding_encoder *coding_encoder_new(enum content_coding coding, size_t *budget)
{
    struct coding_encoder *encoder = *budget >= ENCODER_SIZE ? calloc(1, sizeof(*encoder)) : NULL;

    if (!encoder)
        return NULL;
    encoder->budget = budget;
    *budget -= ENCODER_SIZE;
    if (start_encoder(encoder, coding))
        return encoder;
    coding_encoder_free(encoder);
    return NULL;
}

void coding_encoder_free(struct coding_encoder *encoder)
{
    if (!encoder)
        return;
    if (encoder->has_zlib)
        deflateEnd(&encoder->zlib);
    if (encoder->brotli)
        BrotliEncoderDestroyInstance(encoder->brotli);
    ZSTD_freeCCtx(encoder->zstd);
    *encoder->budget += ENCODER_SIZE;
    free(encoder);
}

/*
 * Each of these three writes at most `*room` bytes and subtracts them from it. Returns 1 if it must
 * be called again, 0 when it is done, or -EIO.
 */
static int step_zlib(z_stream *zlib, struct slice *data, enum coding_flush flush, void *out,
                     size_t *room)
{
    static const int modes[] = {Z_NO_FLUSH, Z_SYNC_FLUSH, Z_FINISH};

    zlib->next_in = (const Bytef *)data->data;
    zlib->avail_in = (uInt)data->size;
    zlib->next_out = out;
    zlib->avail_out = (uInt)*room;
    if (deflate(zlib, modes[flush]) == Z_STREAM_ERROR)
        return -EIO;
    *data = slice_skip(*data, data->size - zlib->avail_in);
    *room = zlib->avail_out;
    return *room == 0;
}

static int step_brotli(BrotliEncoderState *brotli, struct slice *data, enum coding_flush flush,
                       uint8_t *out, size_t *room)
{
    static const BrotliEncoderOperation modes[] = {BROTLI_OPERATION_PROCESS, BROTLI_OPERATION_FLUSH,
                                                   BROTLI_OPERATION_FINISH};
    const uint8_t *next = (const uint8_t *)data->data;
    size_t left = data->size;

    if (!BrotliEncoderCompressStream(brotli, modes[flush], &left, &next, room, &out, NULL))
        return -EIO;
    *data = slice_skip(*data, data->size - left);
    return left > 0 || BrotliEncoderHasMoreOutput(brotli);
}

static int step_zstd(ZSTD_CCtx *zstd, struct slice *data, enum coding_flush flush, void *out,
                     size_t *room)
{
    static const ZSTD_EndDirective modes[] = {ZSTD_e_continue, ZSTD_e_flush, ZSTD_e_end};
    ZSTD_inBuffer from = {data->data, data->size, 0};
    ZSTD_outBuffer to = {out, *room, 0};
    const size_t unflushed = ZSTD_compressStream2(zstd, &to, &from, modes[flush]);

    if (ZSTD_isError(unflushed))
        return -EIO;
    *data = slice_skip(*data, from.pos);
    *room -= to.pos;
    return data->size > 0 || (flush != CODING_CONTINUE && unflushed > 0);
}

void coding_encode(struct coding_encoder *encoder, struct slice data, enum coding_flush flush,
                   struct buffer *out)
{
    for (int status = 1; status > 0;) {
        char *space = buffer_reserve(out, ENCODE_STEP);
        size_t room = ENCODE_STEP;
        if (!space)
            return;
        if (encoder->brotli)
            status = step_brotli(encoder->brotli, &data, flush, (uint8_t *)space, &room);
        else if (encoder->zstd)
            status = step_zstd(encoder->zstd, &data, flush, space, &room);
        else
            status = step_zlib(&encoder->zlib, &data, flush, space, &room);
        buffer_commit(out, ENCODE_STEP - room);
        out->failed |= status < 0;
    }
}
