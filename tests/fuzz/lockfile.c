/* Whatever a lockfile is read as can be read back as pins. Each order of versions is one. */
#include "lib/package/client/lockfile.h"
#include "lib/package/selector.h"
#include "tests/fuzz/fuzz.h"

static void read_as(const char *path, struct slice input)
{
    CLEANUP(buffer_free) struct buffer pins = BUFFER_UP_TO(16 * MIB);
    struct error error;
    struct lockfile_pin pin = {0};

    if (lockfile_parse(path, input, &pins, &error) < 0)
        return;

    struct slice rest = buffer_slice(&pins);
    int status;
    while ((status = pin_list_next(&rest, &pin)) > 0)
        continue;
    INVARIANT(status == 0);
}

static void fuzz_one(struct slice input)
{
    static const char *const paths[] = {"requirements.txt",  "uv.lock",   "Cargo.lock",    "go.sum",
                                        "package-lock.json", "yarn.lock", "pnpm-lock.yaml"};
    struct slice a = input, b = {0};

    for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
        read_as(paths[i], input);
    slice_cut(slice_head(input, 300), '\n', &a, &b);
    a = slice_head(a, 300);
    selector_query_matches(a, b);
    for (enum ecosystem ecosystem = 0; ecosystem < ECOSYSTEM_COUNT; ecosystem++) {
        version_order *compare = ecosystem_describe(ecosystem)->compare;
        INVARIANT(compare(a, a) == 0 && (compare(a, b) < 0) == (compare(b, a) > 0));
        version_range_contains(ecosystem, a, b);
    }
}
