/* A URL that is taken for a package gives a valid name and version. The second line is Accept. */
#include "lib/package/layout.h"
#include "tests/fuzz/fuzz.h"

static void check_match(const struct layout_match *match)
{
    const struct slice version = SLICE_OF_FIELD(match->version);

    INVARIANT(match->ecosystem < ECOSYSTEM_COUNT);
    INVARIANT(ecosystem_normalise(match->ecosystem, SLICE_OF_FIELD(match->name)).text[0]);
    INVARIANT(version.size == 0 || package_version_is_valid(version));
    INVARIANT(SLICE_OF_FIELD(match->path).size < sizeof(match->path));

    struct layout_alternative_walk walk = {.match = match};
    for (struct package alternative; layout_next_alternative(&walk, &alternative);)
        INVARIANT(alternative.name.size < PACKAGE_NAME_MAX &&
                  (alternative.version.size == 0 || package_version_is_valid(alternative.version)));
}

static void fuzz_one(struct slice input)
{
    struct slice path = input, accept = {0};
    struct layout_match match;

    slice_cut(input, '\n', &path, &accept);
    if (layout_recognise(path, accept, &match))
        check_match(&match);
    for (enum ecosystem ecosystem = 0; ecosystem < ECOSYSTEM_COUNT; ecosystem++)
        if (layout_recognise_url(path, ecosystem, &match))
            check_match(&match);
}
