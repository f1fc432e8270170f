/* A registry's indexes: every file that a Release lists is found in it, and a catalog is sound. */
#include "lib/package/stanza.h"
#include "pkgcache/ecosystems/apt/packages.h"
#include "pkgcache/ecosystems/apt/release.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/pkgcache/transform.h"

static void fuzz_one(struct slice input)
{
    CLEANUP(buffer_free) struct buffer catalog = {0};
    struct apt_release release = release_parse(input);
    struct slice lines = release.files, name, path = stanza_field(input, "Filename");
    struct catalog_item item;
    struct store_object object;

    if (release_next_file(&lines, &name, &object) && !slice_contains(name, "by-hash"))
        INVARIANT(release_find(&release, name, &object));
    release_find(&release, path, &object);
    catalog_find(input, path, &item); /* as if the file were corrupt on disk */
    if (transform_in_memory(apt_build_catalog, ECOSYSTEM_APT, "", input, &catalog) == 0 &&
        catalog_find(buffer_slice(&catalog), path, &item))
        INVARIANT(slice_equal(item.key, path) && package_path_is_valid(path));
}
