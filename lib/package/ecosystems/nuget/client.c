/* NuGet's lockfile, and the package sources in NuGet.Config. */
#include "lib/package/ecosystems/nuget/layout.h"
#include "lib/package/ecosystems/nuget/lockfiles.h"

enum {
    SOURCES_MAX = 64
};

struct nuget_sources {
    size_t count;
    struct nuget_source {
        struct slice key, value;
    } all[SOURCES_MAX];
};

/* Takes the next tag off `rest`, without its angle brackets. Skips comments. */
static bool next_tag(struct slice *rest, struct slice *tag)
{
    while (slice_cut(*rest, '<', NULL, rest)) {
        if (!slice_strip_prefix(rest, "!--"))
            return slice_cut(*rest, '>', tag, rest);
        while (slice_next(rest, '>', tag) && !slice_ends_with(*tag, "--"))
            continue;
    }
    return false;
}

static struct slice find_attribute(struct slice attributes, const char *wanted)
{
    for (struct slice name, value; slice_cut(attributes, '=', &name, &attributes);) {
        attributes = slice_trim(attributes);
        if (attributes.size == 0 ||
            !slice_cut(slice_skip(attributes, 1), attributes.data[0], &value, &attributes))
            break;
        if (slice_is_nocase(slice_trim(name), wanted))
            return slice_trim(value);
    }
    return SLICE("");
}

/* Lists the <add> elements of one section that follow its last <clear />. */
static void read_section(struct slice text, const char *section, struct nuget_sources *sources)
{
    bool is_inside = false;

    for (struct slice tag, name; next_tag(&text, &tag);) {
        const bool is_empty = slice_strip_suffix(&tag, "/");
        if (!slice_next_word(&tag, &name))
            continue;

        const bool is_end = slice_strip_prefix(&name, "/");
        if (slice_is_nocase(name, section))
            is_inside = !is_end && !is_empty;
        else if (is_inside && !is_end && slice_is_nocase(name, "clear"))
            sources->count = 0;
        else if (is_inside && !is_end && slice_is_nocase(name, "add") &&
                 sources->count < SOURCES_MAX)
            sources->all[sources->count++] =
                (struct nuget_source){find_attribute(tag, "key"), find_attribute(tag, "value")};
    }
}

static bool is_listed(const struct nuget_sources *sources, struct slice key)
{
    for (size_t i = 0; i < sources->count; i++)
        if (slice_equal_nocase(sources->all[i].key, key))
            return true;
    return false;
}

/*
 * NuGet asks every source. So a feed stands in for the public one only if that is not among the
 * enabled sources, and the first V3 feed is then taken.
 */
static void find_registry_url(struct slice text, struct buffer *url)
{
    struct nuget_sources sources = {0}, disabled = {0};
    struct slice first = {0};

    read_section(text, "packageSources", &sources);
    read_section(text, "disabledPackageSources", &disabled);
    for (size_t i = 0; i < sources.count; i++) {
        const struct slice address = sources.all[i].value;
        if (is_listed(&disabled, sources.all[i].key))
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
