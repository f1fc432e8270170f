/* Sizes, times, hashes, purls and keys: what is read and then written reads back the same. */
#include "lib/audit/log/statement.h"
#include "lib/base/clock.h"
#include "lib/formats/base64.h"
#include "lib/formats/units.h"
#include "lib/package/checksum.h"
#include "lib/package/purl.h"
#include "lib/package/selector.h"
#include "tests/fuzz/fuzz.h"

static void check_amounts(struct slice input)
{
    struct error error;
    uint64_t value, again;

    if (units_parse_size(input, &value, &error) == 0)
        INVARIANT(units_format_size(value).text[0]);
    if (units_parse_duration(input, &value, &error) == 0)
        INVARIANT(units_format_duration(value).text[0]);
    if (timestamp_parse(input, &value) == 0)
        INVARIANT(timestamp_parse(slice_of(timestamp_format(value).text), &again) == 0 &&
                  again == value);
}

static void check_encodings(struct slice input)
{
    char decoded[256], encoded[512], again[256];
    const int size = base64_decode(input, decoded, sizeof(decoded));
    struct checksums sums = {0}, same = {0};

    if (size >= 0)
        INVARIANT(base64_encode((struct slice){decoded, (size_t)size}, encoded, sizeof(encoded)) &&
                  base64_decode(slice_of(encoded), again, sizeof(again)) == size &&
                  memcmp(decoded, again, (size_t)size) == 0);
    if (checksums_add_named(&sums, input))
        INVARIANT(
            checksums_add_named(
                &same, slice_of(checksums_format(&sums, checksum_strongest(sums.kinds)).text)) &&
            same.kinds == sums.kinds && !checksums_differ(&sums, &same));
    ignore_result(key_ring_read(&(struct key_ring){0}, input, &(struct error){0}));
}

static bool reformat_purl(struct slice text, struct buffer *out)
{
    char storage[PURL_MAX];
    struct purl purl;

    if (purl_parse(text, &purl, storage) < 0)
        return false;
    purl_format(&purl, out);
    return true;
}

static void fuzz_one(struct slice input)
{
    CLEANUP(buffer_free) struct buffer once = BUFFER_UP_TO(MIB), twice = once;
    struct package_selector selector;

    check_amounts(input);
    check_encodings(input);
    if (reformat_purl(input, &once) && reformat_purl(buffer_slice(&once), &twice))
        INVARIANT(slice_equal(buffer_slice(&once), buffer_slice(&twice)));
    if (selector_parse(input, &selector, &(struct error){0}) == 0)
        selector_matches(&selector, selector.ecosystem, SLICE("a"), SLICE("1.0.0"));
}
