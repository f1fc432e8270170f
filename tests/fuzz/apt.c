/* A registry's indexes: every file that a Release lists is found in it, and a catalog is sound. */
#include "lib/package/stanza.h"
#include "pkgcache/apt/catalog.h"
#include "pkgcache/apt/release.h"
#include "tests/fuzz/fuzz.h"

static void fuzz_one(struct slice input)
{
    CLEANUP(buffer_free) struct buffer catalog = BUFFER_UP_TO(16 * MIB);
    struct release release = release_parse(input);
    struct slice lines = release.files, name, path = stanza_field(input, "Filename");
    struct catalog_item item;
    struct object object;
    struct error error;

    if (release_next_file(&lines, &name, &object) && !slice_contains(name, "by-hash"))
        INVARIANT(release_find(&release, name, &object));
    release_find(&release, path, &object);
    catalog_find(input, path, &item); /* as if the disk had spoilt it */
    if (catalog_build(input, &catalog, &error) == 0 &&
        catalog_find(buffer_slice(&catalog), path, &item))
        INVARIANT(slice_equal(item.path, path) && package_path_is_valid(path));
}
