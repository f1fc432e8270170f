/* A request's body, in each format: an override is found or not, however the body is cut. */
#include "lib/policy/override.h"

#include "tests/fuzz/fuzz.h"

static void fuzz_one(struct slice input)
{
    for (enum override_body_format format = OVERRIDE_BODY_FORM; format <= OVERRIDE_BODY_JSON;
         format++) {
        struct override_scanner at_once = {.format = format}, in_pieces = at_once;
        bool found = false;

        for (struct slice rest = input; rest.size > 0 && !found; rest = slice_skip(rest, 3))
            found = override_scan(&in_pieces, slice_head(rest, 3), rest.size <= 3);
        INVARIANT(found == override_scan(&at_once, input, true));
    }
}
