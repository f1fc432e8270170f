/* An image's manifest, and a registry's challenge and token. */
#include "lib/package/ecosystems/oci/layout.h"
#include "pkgcache/ecosystems/oci/manifest.h"
#include "pkgcache/http/token.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/pkgcache/transform.h"

static void fuzz_one(struct slice input)
{
    CLEANUP(buffer_free) struct buffer catalog = {0};
    static struct table tokens;
    struct catalog_item item;
    char url[URL_MAX];

    token_service_url(input, &BUFFER_IN(url));
    if (tokens_add(&tokens, "r", "https://r.test/v2/a/manifests/b", input) == 0)
        INVARIANT(!slice_contains(tokens_find(&tokens, "r", "https://r.test/v2/a/blobs/c"), "\n"));
    tokens_clear(&tokens);

    if (transform_in_memory(oci_build_catalog, ECOSYSTEM_OCI, "a", input, &catalog) < 0)
        return;
    INVARIANT(catalog_find(buffer_slice(&catalog), SLICE(MANIFEST_KEY), &item) &&
              oci_find_media_type(item.extra));
    for (struct slice rest = keyed_records(buffer_slice(&catalog)); catalog_next(&rest, &item);)
        INVARIANT(oci_is_digest(item.package.version));
}
