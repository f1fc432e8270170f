#include "lib/http/coding.h"

#include "tests/unit/unit.h"

#define BUDGET (64 * MIB)

static const enum content_coding codings[] = {CODING_GZIP, CODING_DEFLATE, CODING_BROTLI,
                                              CODING_ZSTD};

static void add_random_text(size_t size, struct buffer *out)
{
    for (size_t i = 0; i < size; i++)
        buffer_add_integer(out, 'a' + unit_random(4), 1);
}

/* Feeds the input in pieces of random sizes, and takes the output in others. */
static void decode_in_pieces(struct coding_decoder *decoder, struct slice input, struct buffer *out)
{
    char plain[4096];

    for (size_t arrived = 0, taken = 0; arrived < input.size;) {
        arrived += MIN(1 + unit_random(3000), input.size - arrived);

        struct slice piece = slice_skip(slice_head(input, arrived), taken);
        const size_t room = 1 + unit_random(sizeof(plain));
        ssize_t size;
        do {
            size = coding_decode(decoder, &piece, plain, room);
            assert_true(size >= 0);
            buffer_add(out, (struct slice){plain, (size_t)size});
        } while ((size_t)size == room);
        taken = arrived - piece.size;
    }
}

TEST(any_text_survives_encoding_and_decoding_in_any_pieces)
{
    for (size_t round = 0; round < 40; round++) {
        CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(MIB);
        CLEANUP(buffer_free) struct buffer encoded = BUFFER_UP_TO(MIB);
        CLEANUP(buffer_free) struct buffer decoded = BUFFER_UP_TO(MIB);
        const enum content_coding coding = codings[round % ARRAY_SIZE(codings)];
        size_t budget = BUDGET;
        struct coding_encoder *encoder = coding_encoder_new(coding, &budget);
        struct coding_decoder *decoder = coding_decoder_new(coding, &budget);

        add_random_text(1 + unit_random(100000), &text);

        const size_t half = unit_random((uint32_t)buffer_size(&text));
        coding_encode(encoder, slice_head(buffer_slice(&text), half), CODING_FLUSH, &encoded);
        decode_in_pieces(decoder, buffer_slice(&encoded), &decoded);
        assert_int_equal(buffer_size(&decoded), half);
        assert_false(coding_decoder_is_complete(decoder));

        buffer_free(&encoded);
        coding_encode(encoder, slice_skip(buffer_slice(&text), half), CODING_FINISH, &encoded);
        decode_in_pieces(decoder, buffer_slice(&encoded), &decoded);
        assert_true(slice_equal(buffer_slice(&decoded), buffer_slice(&text)));
        assert_true(coding_decoder_is_complete(decoder));

        coding_encoder_free(encoder);
        coding_decoder_free(decoder);
        assert_int_equal(budget, BUDGET);
    }
}

TEST(decoder_never_takes_more_than_its_budget)
{
    for (size_t i = 0; i < ARRAY_SIZE(codings); i++) {
        CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(MIB);
        CLEANUP(buffer_free) struct buffer encoded = BUFFER_UP_TO(MIB);
        size_t plenty = BUDGET, little = 8 * KIB;
        struct coding_encoder *encoder = coding_encoder_new(codings[i], &plenty);
        struct coding_decoder *decoder = coding_decoder_new(codings[i], &little);
        char plain[64];

        add_random_text(200000, &text);
        coding_encode(encoder, buffer_slice(&text), CODING_FINISH, &encoded);

        struct slice input = buffer_slice(&encoded);
        if (decoder)
            assert_int_equal(coding_decode(decoder, &input, plain, sizeof(plain)), -ENOMEM);
        coding_decoder_free(decoder);
        coding_encoder_free(encoder);
        assert_int_equal(little, 8 * KIB);
    }
}

static void describe_coding(struct slice input, struct buffer *out)
{
    static const char *const names[] = {[CODING_UNSUPPORTED] = "unsupported",
                                        [CODING_IDENTITY] = "identity",
                                        [CODING_GZIP] = "gzip",
                                        [CODING_DEFLATE] = "deflate",
                                        [CODING_BROTLI] = "brotli",
                                        [CODING_ZSTD] = "zstd"};
    const struct http_fields fields = {1, {{SLICE("content-encoding"), input}}};

    buffer_add_text(out, names[coding_of(&fields)]);
}

TEST(content_encoding_is_read_as_clients_read_it)
{
    static const struct example examples[] = {
        {"GZip", "gzip"},      {"x-gzip", "gzip"},          {"identity, br", "brotli"},
        {"zstd", "zstd"},      {"deflate", "deflate"},      {"", "identity"},
        {"utf-8", "identity"}, {"gzip, br", "unsupported"}, {"compress", "unsupported"},
    };
    assert_examples(describe_coding, examples);
}
