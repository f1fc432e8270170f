/* Gradle's lockfiles, and Maven's settings.xml. */
#include "lib/package/client/client.h"
#include "lib/base/text.h"
#include "lib/formats/xml.h"

/* Each line is GROUP:ARTIFACT:VERSION, since Gradle 7 with "=" and the configurations. */
static int read_gradle_lockfile(struct lockfile_reader *reader, struct slice text)
{
    for (struct slice line, name, version; slice_next(&text, '\n', &line); reader->line++) {
        line = slice_trim(line);
        if (line.size == 0 || slice_starts_with(line, "#") || slice_starts_with(line, "empty="))
            continue;
        slice_cut(line, '=', &line, NULL);
        line = slice_trim(line);
        if (!slice_cut_last(line, ':', &name, &version) || !slice_contains(name, ":"))
            return FAIL_LOCKFILE(reader, "expected GROUP:ARTIFACT:VERSION");
        if (lockfile_add_pin(reader, name, version) < 0)
            return -EINVAL;
    }
    return 0;
}

struct maven_mirror_search {
    struct buffer *found;
    /* Of the <mirror> that is being read. */
    char url[KIB];
    bool covers_central;
};

static void visit_setting(void *context, const struct xml_element *element)
{
    struct maven_mirror_search *search = context;
    const struct slice text = element->text;

    if (slice_is(element->path, "/settings/mirrors/mirror/url")) {
        TEXT_COPY(search->url, text);
    } else if (slice_is(element->path, "/settings/mirrors/mirror/mirrorOf")) {
        search->covers_central =
            !slice_contains(text, "!central") &&
            (slice_starts_with(text, "*") || slice_starts_with(text, "external:*") ||
             slice_contains(text, "central"));
    } else if (slice_is(element->path, "/settings/mirrors/mirror")) {
        if (search->covers_central && buffer_size(search->found) == 0)
            buffer_add_text(search->found, search->url);
        *search = (struct maven_mirror_search){.found = search->found};
    }
}

/* Finds the first <mirror> that stands in for Maven Central, up to any fault in the file. */
static void find_registry_url(struct slice text, struct buffer *url)
{
    ignore_result(xml_walk(text, visit_setting, &(struct maven_mirror_search){.found = url}));
}

static const struct lockfile_format lockfiles[] = {
    {"*.lockfile", read_gradle_lockfile, "gradle.lockfile"},
    {0},
};

const struct package_client maven_client = {
    .lockfiles = lockfiles,
    .settings_files = "~/.m2/settings.xml /etc/maven/settings.xml",
    .find_registry_url = find_registry_url,
};
