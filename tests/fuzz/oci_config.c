/* An OCI config that is written and read again has the same value. */
#include "cli/sandbox/oci_json.h"
#include "tests/fuzz/fuzz.h"

static void fuzz_one(struct slice input)
{
    CLEANUP(json_release) json_t *first = oci_json_parse(input), *second = NULL;
    CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(OCI_JSON_MAX);

    if (!first)
        return;
    oci_json_write(first, &text);
    INVARIANT(!text.failed);
    second = oci_json_parse(buffer_slice(&text));
    INVARIANT(json_equal(first, second));
}
