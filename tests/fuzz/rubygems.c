/*
 * Every parser of RubyGems' formats. A view lists all that its catalog does, a lockfile gives valid
 * pins, and each reading of a full name spells that name.
 */
#include "lib/package/client/client.h"
#include "lib/package/ecosystems/rubygems/layout.h"
#include "pkgcache/ecosystems/rubygems/compact_index.h"
#include "pkgcache/ecosystems/rubygems/gem_file.h"
#include "pkgcache/ecosystems/rubygems/gemspec.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/pkgcache/transform.h"

/* Returns the number of records in the resulting keyed file, or 0 on failure. */
static size_t count_records(transform_function *function, struct slice input)
{
    CLEANUP(buffer_free) struct buffer out = {0};

    return transform_in_memory(function, ECOSYSTEM_RUBYGEMS, "a", input, &out) == 0
               ? keyed_count(buffer_slice(&out))
               : 0;
}

static void read_as_info(struct slice input)
{
    CLEANUP(buffer_free) struct buffer catalog = {0};
    static struct index_view view;

    if (transform_in_memory(rubygems_build_catalog, ECOSYSTEM_RUBYGEMS, "a", input, &catalog) < 0)
        return;
    view_init(&view, rubygems_render_info);
    view.transform.source.bytes = input;
    view.catalog.bytes = buffer_slice(&catalog);
    INVARIANT(view.transform.function(&view.transform, &(struct error){0}) == 0);
    INVARIANT(count_records(rubygems_build_catalog, buffer_slice(&view.transform.out.text)) ==
              keyed_count(view.catalog.bytes));
    sink_free(&view.transform.out);
    view_free(&view);
}

static void read_as_versions(struct slice input)
{
    CLEANUP(buffer_free) struct buffer blanked = {0};

    if (transform_in_memory(rubygems_blank_checksums, ECOSYSTEM_RUBYGEMS, "", input, &blanked) == 0)
        INVARIANT(count_records(rubygems_list_names, buffer_slice(&blanked)) ==
                  count_records(rubygems_list_names, input));
}

static void read_as_lockfile(struct slice input)
{
    CLEANUP(buffer_free) struct buffer pins = BUFFER_UP_TO(16 * MIB);
    struct lockfile_pin pin = {0};
    int status = 1;

    if (lockfile_parse("Gemfile.lock", input, &pins, &(struct error){0}) < 0)
        return;
    for (struct slice rest = buffer_slice(&pins); status > 0;)
        status = pin_list_next(&rest, &pin);
    INVARIANT(status == 0);
}

static void read_as_full_name(struct slice input)
{
    struct gem_full_name readings[GEM_READINGS_MAX];

    for (size_t i = gem_list_readings(input, readings); i-- > 0;)
        INVARIANT(readings[i].name.size + 1 + readings[i].release.size == input.size &&
                  package_path_is_valid(input) && package_version_is_valid(readings[i].version));
}

static void fuzz_one(struct slice input)
{
    char license[LICENSE_TEXT_MAX], url[KIB];

    read_as_info(input);
    read_as_versions(input);
    read_as_lockfile(input);
    read_as_full_name(input);
    package_client_for(ECOSYSTEM_RUBYGEMS)->find_registry_url(input, &BUFFER_IN(url));
    rubygems_read_gemspec(input, &(struct package_contents){.license = BUFFER_IN(license)});
    rubygems_examine(input, &(struct package_contents){.license = BUFFER_IN(license)});
}
