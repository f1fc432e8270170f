/*
 * HTTP's content codings: gzip and deflate with zlib, br with brotli, and zstd. Both directions
 * work on a stream, in pieces of any size. No I/O.
 */
#pragma once

#include "lib/http/head.h"

enum content_coding {
    CODING_UNSUPPORTED, /* another compression, or several in a row */
    CODING_IDENTITY,
    CODING_GZIP,
    CODING_DEFLATE,
    CODING_BROTLI,
    CODING_ZSTD,
};

/* A name that is no compression at all, such as "utf-8" on a stored object, is CODING_IDENTITY. */
enum content_coding coding_find(struct slice name);

/* From every Content-Encoding field. */
enum content_coding coding_of(const struct http_fields *fields);

struct coding_decoder;
struct coding_encoder;

/*
 * Both constructors take their memory out of `*budget`, and return NULL if there is too little.
 * Both destructors return it, and accept NULL. A decoder's memory is wiped when it is freed.
 */
struct coding_decoder *coding_decoder_new(enum content_coding coding, size_t *budget);
void coding_decoder_free(struct coding_decoder *decoder);

/*
 * Decodes from the front of `input` into `out`, and returns the size written. If that is `size`,
 * call again, even with no input. Otherwise keep what is left of `input` until more arrives. Fails
 * with -EBADMSG, or with -ENOMEM when the budget has run out. Bytes after the end of a stream, such
 * as an error message, are copied as they are.
 */
MUST_CHECK ssize_t coding_decode(struct coding_decoder *decoder, struct slice *input, char *out,
                                 size_t size);

/* Whether the input so far is a whole stream. */
bool coding_decoder_is_complete(const struct coding_decoder *decoder);

/* How much input a decoder may have consumed without having written its output yet. */
size_t coding_lag(enum content_coding coding);

enum coding_flush {
    CODING_CONTINUE,
    CODING_FLUSH, /* the receiver can then decode everything so far */
    CODING_FINISH,
};

struct coding_encoder *coding_encoder_new(enum content_coding coding, size_t *budget);
void coding_encoder_free(struct coding_encoder *encoder);

/* Compresses for speed. Sets `out->failed` on failure. */
void coding_encode(struct coding_encoder *encoder, struct slice data, enum coding_flush flush,
                   struct buffer *out);
