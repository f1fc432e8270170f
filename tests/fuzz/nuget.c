/*
 * Every parser of NuGet's files gets each input. A version's normal form is stable and equal to the
 * version, a recognised URL leads to a valid path, and a rendered document is JSON.
 */
#include "lib/package/ecosystems/nuget/lockfiles.h"
#include "pkgcache/ecosystems/nuget/documents.h"
#include "pkgcache/ecosystems/nuget/nupkg.h"
#include "pkgcache/ecosystems/nuget/service_index.h"
#include "pkgcache/ecosystems/nuget/vulnerabilities.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/pkgcache/transform.h"

#define BASE "https://r.test"

static void read_as_url(struct slice input)
{
    const struct nuget_version normal = nuget_normalise_version(input);
    struct layout_match match;

    if (normal.text[0] && input.size < PACKAGE_VERSION_MAX)
        INVARIANT(nuget_compare(input, slice_of(normal.text)) == 0 &&
                  strcmp(nuget_normalise_version(slice_of(normal.text)).text, normal.text) == 0);
    if (layout_recognise(input, SLICE(""), &match) && match.ecosystem == ECOSYSTEM_NUGET)
        INVARIANT(!match.path[0] || slice_ends_with(slice_of(match.path), ".nupkg"));
}

static void read_as_client_file(struct slice input)
{
    CLEANUP(buffer_free) struct buffer pins = BUFFER_UP_TO(16 * MIB), url = pins;
    struct lockfile_pin pin = {0};
    int status;

    package_client_for(ECOSYSTEM_NUGET)->find_registry_url(input, &url);
    buffer_free(&url);
    if (lockfile_parse("packages.lock.json", input, &pins, &(struct error){0}) < 0)
        return;
    for (struct slice rest = buffer_slice(&pins); (status = pin_list_next(&rest, &pin)) > 0;)
        continue;
    INVARIANT(status == 0);
}

static void read_as_package(struct slice input)
{
    char license[LICENSE_TEXT_MAX];
    struct checksums sums = {0};

    if (nuget_hash_content(&(struct index_source){.bytes = input}, &sums) == 0)
        INVARIANT(sums.kinds == CHECKSUM_BIT(NUGET));
    nuget_examine(input, &(struct package_contents){.license = BUFFER_IN(license)});
}

static void read_as_resources(struct slice input)
{
    CLEANUP(json_release) json_t *root = json_parse_as(input, 0, NULL);
    CLEANUP(buffer_free) struct buffer out = BUFFER_UP_TO(MIB);

    nuget_write_service_index(root, BASE, &out);
    INVARIANT(!out.failed);
    ignore_result(nuget_link_vulnerability_pages(root, BASE));
}

static void render(transform_function *build_catalog, struct slice listing, view_renderer *renderer,
                   struct slice document)
{
    CLEANUP(buffer_free) struct buffer catalog = {0};
    static struct index_view view;

    if (transform_in_memory(build_catalog, ECOSYSTEM_NUGET, "a", listing, &catalog) < 0)
        return;
    view_init(&view, renderer);
    view.transform.source.bytes = document;
    view.catalog.bytes = buffer_slice(&catalog);
    TEXT_COPY(view.transform.name, SLICE("a"));
    TEXT_COPY(view.base, SLICE(BASE));
    if (view.transform.function(&view.transform, &(struct error){0}) == 0) {
        CLEANUP(json_release)
        json_t *root = json_parse_as(buffer_slice(&view.transform.out.text), JSON_ALLOW_NUL, NULL);
        INVARIANT(json_is_object(root));
    }
    sink_free(&view.transform.out);
    view_free(&view);
}

static void fuzz_one(struct slice input)
{
    const struct slice versions = SLICE("{\"versions\": [\"1.0.0\"]}");

    read_as_url(input);
    read_as_client_file(input);
    read_as_package(input);
    read_as_resources(input);
    render(nuget_build_version_catalog, input, nuget_render_versions, input);
    render(nuget_build_page_catalog, input, nuget_render_versions, input);
    render(nuget_build_version_catalog, versions, nuget_render_registration, input);
    render(nuget_build_version_catalog, versions, nuget_render_page, input);
    render(nuget_build_search_catalog, input, nuget_render_search, input);
}
