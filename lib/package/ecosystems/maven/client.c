/* Gradle's lockfiles, and Maven's settings.xml. */
#include "lib/package/client/client.h"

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

/* Returns the text before `mark`, and takes both off `rest`. */
static struct slice take_until(struct slice *rest, const char *mark)
{
    const char *found = rest->size ? memmem(rest->data, rest->size, mark, strlen(mark)) : NULL;
    struct slice before = slice_head(*rest, found ? (size_t)(found - rest->data) : SIZE_MAX);

    *rest = slice_skip(*rest, before.size + strlen(mark));
    return before;
}

static struct slice take_element(struct slice *rest, const char *opening, const char *closing)
{
    take_until(rest, opening);
    return slice_trim(take_until(rest, closing));
}

/* Finds the first <mirror> that stands in for Maven Central, ignoring XML comments. */
static void find_registry_url(struct slice text, struct buffer *url)
{
    CLEANUP(buffer_free) struct buffer plain = BUFFER_UP_TO(text.size);

    for (; text.size > 0; take_until(&text, "-->"))
        buffer_add(&plain, take_until(&text, "<!--"));
    for (struct slice rest = buffer_slice(&plain); rest.size > 0 && buffer_size(url) == 0;) {
        struct slice mirror = take_element(&rest, "<mirror>", "</mirror>"), again = mirror;
        struct slice of = take_element(&again, "<mirrorOf>", "</mirrorOf>");
        if (slice_starts_with(of, "*") || slice_starts_with(of, "external:*") ||
            (slice_contains(of, "central") && !slice_contains(of, "!central")))
            buffer_add(url, take_element(&mirror, "<url>", "</url>"));
    }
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
