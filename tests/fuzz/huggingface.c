/* The Hub's paths, and its description of a revision, whose listing must be valid JSON. */
#include "lib/formats/json.h"
#include "lib/package/ecosystems/huggingface/layout.h"
#include "pkgcache/ecosystems/huggingface/revision.h"
#include "pkgcache/ecosystems/huggingface/tree.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/pkgcache/transform.h"

static void fuzz_one(struct slice input)
{
    CLEANUP(buffer_free) struct buffer catalog = {0};
    CLEANUP(buffer_free) struct buffer listing = {0};
    struct hub_path path;

    if (hub_parse_path(input, &path))
        INVARIANT(hub_is_registry_path(input));
    if (transform_in_memory(hub_build_catalog, ECOSYSTEM_HUGGINGFACE, "a/b", input, &catalog) < 0)
        return;
    INVARIANT(transform_in_memory(hub_list_recursively, ECOSYSTEM_HUGGINGFACE, "",
                                  buffer_slice(&catalog), &listing) == 0);

    CLEANUP(json_release) json_t *parsed = json_parse(buffer_slice(&listing), NULL);
    INVARIANT(json_is_array(parsed));
}
