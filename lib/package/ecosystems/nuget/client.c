/* NuGet's lockfile, and the package sources in NuGet.Config. */
#include "lib/base/text.h"
#include "lib/formats/json.h"
#include "lib/formats/xml.h"
#include "lib/package/ecosystems/nuget/layout.h"
#include "lib/package/ecosystems/nuget/lockfiles.h"

/* Each object maps a source's key, in lower case, to its value, in the file's order. */
struct nuget_sources {
    json_t *listed, *disabled;
};

static void visit_setting(void *context, const struct xml_element *element)
{
    const struct nuget_sources *sources = context;
    struct slice path = element->path;
    json_t *section = sources->listed;
    char key[KIB];

    if (slice_strip_prefix_nocase(&path, "/configuration/disabledPackageSources/"))
        section = sources->disabled;
    else if (!slice_strip_prefix_nocase(&path, "/configuration/packageSources/"))
        return;
    if (slice_is_nocase(path, "clear"))
        json_object_clear(section);
    if (!slice_is_nocase(path, "add") || !TEXT_COPY(key, xml_attribute(element, "key")))
        return;
    for (char *letter = key; *letter; letter++)
        *letter = ascii_lower(*letter);

    const struct slice value = slice_trim(xml_attribute(element, "value"));
    json_object_set_new(section, key, json_stringn(value.data, value.size));
}

/*
 * NuGet asks every source. So a feed stands in for the public one only if that is not among the
 * enabled sources, and the first V3 feed is then taken. Reading stops at any fault in the file.
 */
static void find_registry_url(struct slice text, struct buffer *url)
{
    CLEANUP(json_release) json_t *listed = json_object(), *disabled = json_object();
    struct slice first = {0};
    const char *key;
    json_t *value;

    ignore_result(xml_walk(text, visit_setting, &(struct nuget_sources){listed, disabled}));
    json_object_foreach(listed, key, value) {
        const struct slice address = json_slice(value);
        if (json_object_get(disabled, key))
            continue;
        if (slice_contains(address, "//" NUGET_PUBLIC_HOST "/"))
            return;
        if (first.size == 0 && slice_starts_with(address, "http") &&
            slice_ends_with(address, "/" NUGET_SERVICE_INDEX))
            first = address;
    }
    buffer_add(url, first);
}

static const struct lockfile_format lockfiles[] = {
    {"*packages.lock.json", nuget_read_packages_lock, "packages.lock.json"},
    {"*packages.*.lock.json", nuget_read_packages_lock, NULL}, /* with the project's name */
    {0},
};

const struct package_client nuget_client = {
    .lockfiles = lockfiles,
    .settings_files = "~/.nuget/NuGet/NuGet.Config ~/.config/NuGet/NuGet.Config",
    .find_registry_url = find_registry_url,
};
