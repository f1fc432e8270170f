#include "pkgcache/ecosystems/conda/package.h"

#include "lib/formats/json.h"

#define INDEX_SIZE_MAX MIB
#define ZIP_START_MAGIC "PK\3\4"
#define ZIP_END_MAGIC "PK\5\6"
#define ZIP_END_SIZE_MAX (65 * KIB)

struct conda_package_reader {
    struct package_contents *contents;
    bool has_index;
};

/* Clients run bin/.NAME-post-link.sh and the like. A link could lead there from any directory. */
static bool is_link_script(struct slice name)
{
    slice_cut_last(name, '/', NULL, &name);
    if (!slice_starts_with(name, ".") ||
        !(slice_strip_suffix(&name, ".sh") || slice_strip_suffix(&name, ".bat")))
        return false;
    return slice_ends_with(name, "-pre-link") || slice_ends_with(name, "-post-link") ||
           slice_ends_with(name, "-pre-unlink") || slice_ends_with(name, "-post-unlink");
}

static int visit_file(void *context, struct slice name, struct archive_member *member)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    struct conda_package_reader *reader = context;

    reader->contents->runs_code |= is_link_script(name);
    slice_strip_prefix(&name, "./");
    if (!slice_is(name, "info/index.json"))
        return 0;
    if (contents_read(member, &text) < 0 || buffer_size(&text) > INDEX_SIZE_MAX)
        return -EBADMSG;

    CLEANUP(json_release) json_t *index = json_parse(buffer_slice(&text), NULL);
    reader->has_index = true;
    license_append(&reader->contents->license, "AND", slice_of(json_text(index, "license")));
    return index ? 0 : -EBADMSG;
}

/* A .conda is a zip of two tars, and clients unpack both into one directory. */
static int visit_part(void *context, struct slice name, struct archive_member *member)
{
    return slice_contains(name, ".tar") && !is_link_script(name)
               ? contents_walk_member(member, visit_file, context)
               : visit_file(context, name, member);
}

/* A client would unpack such a zip, whatever comes before it. */
static bool ends_in_zip(struct slice file)
{
    return slice_contains(slice_skip(file, file.size - MIN(file.size, ZIP_END_SIZE_MAX)),
                          ZIP_END_MAGIC);
}

int conda_examine(struct slice file, struct package_contents *contents)
{
    struct conda_package_reader reader = {.contents = contents};
    const bool is_zip = slice_starts_with(file, ZIP_START_MAGIC);

    if (!is_zip && ends_in_zip(file))
        return -EBADMSG;

    const int status = contents_walk(file, is_zip ? visit_part : visit_file, &reader);
    return status == 0 && !reader.has_index ? -EBADMSG : status;
}
