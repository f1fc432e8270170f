/*
 * Every ecosystem's index. The first byte chooses the format. A catalog finds all that it lists,
 * and its view, read again as an index, lists no more than it did; npm's and Cargo's may.
 */
#include "pkgcache/ecosystems/cargo/cargo.h"
#include "pkgcache/ecosystems/conda/conda.h"
#include "pkgcache/ecosystems/go/module.h"
#include "pkgcache/ecosystems/maven/metadata.h"
#include "pkgcache/ecosystems/npm/packument.h"
#include "pkgcache/ecosystems/pypi/page.h"
#include "pkgcache/index/osv.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/pkgcache/transform.h"

static const struct format {
    enum ecosystem ecosystem;
    transform_function *build_catalog;
    view_renderer *render;
} formats[] = {
    {ECOSYSTEM_PYPI, pypi_build_catalog, pypi_render_json},
    {ECOSYSTEM_PYPI, pypi_build_catalog, pypi_render_html},
    {ECOSYSTEM_NPM, npm_build_catalog, npm_render_packument},
    {ECOSYSTEM_CARGO, cargo_build_catalog, cargo_render},
    {ECOSYSTEM_GO, go_build_list_catalog, go_render_list},
    {ECOSYSTEM_CONDA, conda_build_catalog, conda_render},
    {ECOSYSTEM_MAVEN, maven_build_catalog, maven_render},
};

static void read_as_advisory(struct slice input)
{
    CLEANUP(json_release) json_t *record = json_parse(input, NULL);
    const struct package package = {ECOSYSTEM_NPM, .name = SLICE("a"), .version = SLICE("1.0.0")};
    struct transform transform;
    struct advisory found;

    transform_init(&transform, NULL);
    osv_add_record(&transform, feed_for(ECOSYSTEM_NPM, SLICE("")), record);
    if (catalog_finish(&transform, 0) == 0)
        advisory_find(buffer_slice(&transform.out.text), &package, &found);
    advisory_find(input, &package, &found); /* as if the file were corrupt on disk */
    sink_free(&transform.out);
}

static void render(const struct format *format, struct slice index, struct slice catalog)
{
    CLEANUP(buffer_free) struct buffer again = {0};
    static struct index_view view;

    view_init(&view, format->render);
    view.transform.source.bytes = index;
    view.catalog.bytes = catalog;
    TEXT_COPY(view.transform.name, SLICE("a"));
    TEXT_COPY(view.base, SLICE("https://r.test"));
    TEXT_COPY(view.location, SLICE("https://r.test/a/"));
    if (view.transform.function(&view.transform, &(struct error){0}) == 0 &&
        transform_in_memory(format->build_catalog, format->ecosystem, "a",
                            buffer_slice(&view.transform.out.text), &again) == 0)
        INVARIANT(format->ecosystem == ECOSYSTEM_CARGO || format->ecosystem == ECOSYSTEM_NPM ||
                  keyed_count(buffer_slice(&again)) <= keyed_count(catalog));
    sink_free(&view.transform.out);
    view_free(&view);
}

static void fuzz_one(struct slice input)
{
    const size_t choice = input.size > 0 ? (uint8_t)input.data[0] % (ARRAY_SIZE(formats) + 1) : 0;
    const struct slice index = slice_skip(input, 1);
    CLEANUP(buffer_free) struct buffer catalog = {0};
    struct catalog_item item, found;

    if (choice == ARRAY_SIZE(formats)) {
        read_as_advisory(index);
        return;
    }
    if (transform_in_memory(formats[choice].build_catalog, formats[choice].ecosystem, "a", index,
                            &catalog) < 0)
        return;
    for (struct slice rest = keyed_records(buffer_slice(&catalog)); catalog_next(&rest, &item);)
        INVARIANT(catalog_find(buffer_slice(&catalog), item.key, &found) &&
                  package_path_is_valid(item.key) &&
                  package_version_is_valid(item.package.version));
    render(&formats[choice], index, buffer_slice(&catalog));
}
