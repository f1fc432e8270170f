/* "TEXT|TEXT|STREAM": however the stream is cut, the scrubber does what a plain loop does. */
#include "lib/http/scrubber.h"

#include "tests/fuzz/fuzz.h"

static bool starts_with(struct slice whole, struct slice start)
{
    return slice_equal(slice_head(whole, start.size), start);
}

static void replace_plainly(const struct slice texts[2], struct slice stream, struct buffer *out)
{
    while (stream.size > 0) {
        size_t longest = 0;
        for (size_t i = 0; i < 2; i++)
            longest = starts_with(stream, texts[i]) ? MAX(longest, texts[i].size) : longest;
        buffer_add(out, longest ? SLICE("<>") : slice_head(stream, 1));
        stream = slice_skip(stream, MAX(longest, 1U));
    }
}

static void scrub(const struct slice texts[2], struct slice stream, size_t step, bool keeps_size,
                  struct buffer *out)
{
    CLEANUP(scrubber_free) struct scrubber scrubber;

    scrubber_init(&scrubber);
    scrubber.keeps_size = keeps_size;
    for (size_t i = 0; i < 2; i++)
        INVARIANT(scrubber_add(&scrubber, texts[i], SLICE("<>")) == 0);
    for (buffer_clear(out); stream.size > 0; stream = slice_skip(stream, step)) {
        scrubber_feed(&scrubber, slice_head(stream, step), out);
        if (keeps_size)
            scrubber_flush(&scrubber, out);
    }
    scrubber_finish(&scrubber, out);
}

static void fuzz_one(struct slice input)
{
    CLEANUP(buffer_free) struct buffer expected = BUFFER_UP_TO(MIB), got = BUFFER_UP_TO(MIB);
    static const size_t steps[] = {1, 2, 5, 4096};
    struct slice texts[2] = {{0}};

    input = slice_head(input, 2000);
    if (!slice_next(&input, '|', &texts[0]) || !slice_next(&input, '|', &texts[1]) ||
        texts[0].size == 0 || texts[1].size == 0)
        return;
    replace_plainly(texts, input, &expected);
    for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
        scrub(texts, input, steps[i], false, &got);
        INVARIANT(slice_equal(buffer_slice(&got), buffer_slice(&expected)));
        scrub(texts, input, steps[i], true, &got);
        INVARIANT(buffer_size(&got) == input.size);
    }
}
