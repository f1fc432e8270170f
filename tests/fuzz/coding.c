/* A byte for the coding, then a body: it decodes alike however it is cut, within the budget. */
#include "lib/http/coding.h"

#include "tests/fuzz/fuzz.h"

#define BUDGET (20 * MIB)
#define OUTPUT_MAX (256 * KIB)

/* Returns whether all of the body was decoded. */
static bool decode(enum content_coding coding, struct slice body, size_t step, struct buffer *out)
{
    size_t budget = BUDGET, taken = 0;
    struct coding_decoder *decoder = coding_decoder_new(coding, &budget);
    char plain[4096];
    ssize_t size = 0;

    INVARIANT(decoder);
    for (size_t arrived = 0; arrived < body.size && size >= 0 && !out->failed;) {
        arrived = MIN(arrived + step, body.size);

        struct slice piece = slice_skip(slice_head(body, arrived), taken);
        do {
            size = coding_decode(decoder, &piece, plain, sizeof(plain));
            buffer_add(out, (struct slice){plain, (size_t)MAX(size, 0)});
        } while (size == sizeof(plain) && !out->failed);
        taken = arrived - piece.size;
    }
    coding_decoder_free(decoder);
    INVARIANT(budget == BUDGET);
    return size >= 0 && !out->failed;
}

static void fuzz_one(struct slice input)
{
    CLEANUP(buffer_free) struct buffer whole = BUFFER_UP_TO(OUTPUT_MAX), in_pieces = whole;

    if (input.size == 0)
        return;

    const enum content_coding coding = CODING_GZIP + (uint8_t)input.data[0] % 4;
    const struct slice body = slice_skip(input, 1);
    if (decode(coding, body, body.size, &whole) && decode(coding, body, 3, &in_pieces))
        INVARIANT(slice_equal(buffer_slice(&whole), buffer_slice(&in_pieces)));
}
