/* Whatever a package says of its licence becomes a short expression, which ends where it seems to.
 */
#include "lib/package/license/license.h"
#include "tests/fuzz/fuzz.h"

static enum license_standing accept_only(void *pattern, struct slice id)
{
    return license_matches(slice_of(pattern), id) ? LICENSE_ACCEPTED : LICENSE_REFUSED;
}

static void fuzz_one(struct slice input)
{
    CLEANUP(buffer_free) struct buffer expression = BUFFER_UP_TO(KIB), either = expression;

    ignore_result(license_check_pattern(slice_head(input, 12), &(struct error){0}));
    license_evaluate(input, accept_only, "MIT");
    license_append(&expression, "AND", input);
    INVARIANT(buffer_size(&expression) <= LICENSE_TEXT_MAX);
    INVARIANT(slice_is_alphanumeric_or(buffer_slice(&expression), " .-+()"));

    /* No text hides a licence that is joined to it. */
    buffer_add(&either, buffer_slice(&expression));
    license_append(&expression, "AND", SLICE("Zlib"));
    license_append(&either, "OR", SLICE("MIT"));
    INVARIANT(license_evaluate(buffer_slice(&expression), accept_only, "MIT") == LICENSE_REFUSED);
    INVARIANT(license_evaluate(buffer_slice(&either), accept_only, "MIT") == LICENSE_ACCEPTED);
}
