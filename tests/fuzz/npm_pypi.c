/*
 * What npm's and PyPI's handlers read besides indexes. The input is tried as a tarball's path, as
 * the members of a package, as a package's whole file, and as a document of PyPI's JSON API.
 */
#include "lib/formats/json.h"
#include "pkgcache/ecosystems/npm/manifest.h"
#include "pkgcache/ecosystems/npm/paths.h"
#include "pkgcache/ecosystems/pypi/examine.h"
#include "pkgcache/ecosystems/pypi/json_api.h"
#include "pkgcache/ecosystems/pypi/page.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/pkgcache/examples.h"
#include "tests/unit/pkgcache/transform.h"

static void examine_as(contents_function *examine, struct slice input)
{
    char description[2 * LICENSE_TEXT_MAX], license[LICENSE_TEXT_MAX];
    struct buffer out = BUFFER_IN(description);
    struct package_contents contents = {.license = BUFFER_IN(license)};

    describe_contents(examine, "gnutar", input, &out);
    examine(input, &contents);
    INVARIANT(slice_is_alphanumeric_or(buffer_slice(&out), " .-+()/"));
}

static void render_as_description(struct slice input)
{
    CLEANUP(buffer_free) struct buffer catalog = {0};
    static struct index_view view;

    INVARIANT(transform_in_memory(pypi_build_catalog, ECOSYSTEM_PYPI, "a",
                                  SLICE("<a href=a-1.zip>"), &catalog) == 0);
    view_init(&view, pypi_render_project);
    view.transform.source.bytes = input;
    view.catalog.bytes = buffer_slice(&catalog);
    TEXT_COPY(view.detail, SLICE("1"));
    INVARIANT(view.transform.function(&view.transform, &(struct error){0}) == 0);

    CLEANUP(json_release)
    json_t *project = json_parse_as(buffer_slice(&view.transform.out.text), JSON_ALLOW_NUL, NULL);
    INVARIANT(json_array_size(json_object_get(project, "urls")) == 1);
    sink_free(&view.transform.out);
    view_free(&view);
}

static void fuzz_one(struct slice input)
{
    struct npm_tarball tarball;

    if (npm_parse_tarball_path(input, &tarball))
        INVARIANT(npm_is_name(slice_of(tarball.name)) &&
                  package_version_is_valid(slice_of(tarball.version)));
    examine_as(npm_examine, input);
    examine_as(pypi_examine, input);
    render_as_description(input);
}
