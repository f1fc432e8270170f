/* Finds a package's licence in its .nuspec, and the files that a build runs by their places. */
#include "lib/formats/xml.h"
#include "lib/net/authority.h"
#include "pkgcache/ecosystems/nuget/nupkg.h"
#include "pkgcache/ecosystems/nuget/zip.h"

/* MSBuild imports the .props and .targets files below these directories. */
#define IMPORTED_DIRECTORIES "build buildtransitive buildmultitargeting buildcrosstargeting sdk"

static bool is_run_by_build(struct slice top, struct slice file)
{
    if (slice_is_among(top, IMPORTED_DIRECTORIES))
        return slice_ends_with(file, ".props") || slice_ends_with(file, ".targets");
    if (slice_is(top, "tools"))
        return slice_ends_with(file, ".ps1");
    /* The compiler loads analysers and source generators. */
    return slice_starts_with(top, "analyzers") && slice_ends_with(file, ".dll");
}

/* NuGet decodes escapes in a name, and ignores case. A name that is too long counts as code. */
static bool runs_code(struct slice name)
{
    struct slice top = {0}, last = {0};
    char path[4 * KIB];

    if (url_decode(name, path, sizeof(path)) < 0 &&
        (!TEXT_COPY(path, name) || slice_contains(name, "%")))
        return true;
    for (char *c = path; *c; c++)
        *c = *c == '\\' ? '/' : ascii_lower(*c);
    for (struct slice rest = slice_of(path), segment; slice_next(&rest, '/', &segment);) {
        if (slice_is(segment, ".."))
            return true;
        if (segment.size == 0 || slice_is(segment, "."))
            continue;
        top = top.size > 0 ? top : segment;
        last = segment;
    }
    return is_run_by_build(top, last);
}

struct nuspec_reader {
    struct buffer *license;
    char license_url[256];
    size_t count;
};

static void visit_element(void *context, const struct xml_element *element)
{
    struct slice path = element->path, text = element->text;
    struct nuspec_reader *reader = context;

    if (slice_is(path, "/package/metadata/license"))
        license_append(reader->license, "AND",
                       slice_is_nocase(xml_attribute(element, "type"), "expression")
                           ? text
                           : SLICE("NOASSERTION"));
    else if (slice_is(path, "/package/metadata/licenseUrl"))
        TEXT_COPY(reader->license_url, text);
}

static int visit_member(void *context, struct slice name, struct archive_member *member)
{
    struct nuspec_reader *reader = context;
    CLEANUP(buffer_free) struct buffer text = {0};
    struct slice extension = {0};

    slice_cut_last(name, '.', NULL, &extension);
    if (slice_contains(name, "/") || !slice_is_nocase(extension, "nuspec"))
        return 0;
    if (++reader->count > 1 || contents_read(member, &text) < 0)
        return -EBADMSG;
    return xml_walk(buffer_slice(&text), visit_element, reader);
}

int nuget_examine(struct slice file, struct package_contents *contents)
{
    struct nuspec_reader reader = {.license = &contents->license};
    struct zip_directory directory;
    struct zip_record record;

    if (contents_walk(file, visit_member, &reader) < 0 || reader.count != 1) {
        buffer_clear(&contents->license);
        return -EBADMSG;
    }
    /* Packages from before 2019 have only a URL. */
    if (buffer_size(&contents->license) == 0)
        license_append(&contents->license, "AND", slice_of(reader.license_url));
    if (zip_find_directory(file, &directory) < 0)
        return -EBADMSG;
    for (struct slice rest = directory.records; zip_next_record(&rest, &record);)
        contents->runs_code |= runs_code(record.name);
    return 0;
}
