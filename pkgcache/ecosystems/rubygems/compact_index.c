#include "pkgcache/ecosystems/rubygems/compact_index.h"

#include "lib/base/clock.h"
#include "lib/package/ecosystems/rubygems/layout.h"

#define BLANK_MD5 "00000000000000000000000000000000"

enum {
    HEAD_LINES_MAX = 16
};

static int skip_head(const struct transform *transform, struct slice *rest, struct error *error)
{
    struct slice line;

    *rest = transform->source.bytes;
    for (size_t i = 0; i < HEAD_LINES_MAX && slice_next(rest, '\n', &line); i++)
        if (slice_is(slice_trim(line), "---"))
            return 0;
    return FAIL(error, -EBADMSG, "it is not a compact index: no line of its first %d is '---'",
                HEAD_LINES_MAX);
}

static struct slice release_of(struct slice line)
{
    slice_cut(line, ' ', &line, NULL);
    return slice_trim(line);
}

/* Returns false if the line's hash or time cannot be read. Some registries give neither. */
static bool read_requirements(struct slice line, struct package *package)
{
    struct slice rest = {0}, requirement, key, value;

    slice_cut(line, '|', NULL, &rest);
    while (slice_next(&rest, ',', &requirement)) {
        if (!slice_cut(slice_trim(requirement), ':', &key, &value) || value.size == 0)
            continue;
        if (slice_is(key, "checksum") &&
            !checksums_add(&package->checksums, CHECKSUM_SHA256, value))
            return false;
        if (slice_is(key, "created_at") && timestamp_parse(value, &package->published_us) < 0)
            return false;
    }
    return true;
}

/* A line that cannot be read is left out, so its file is neither listed nor served. */
int rubygems_build_catalog(struct transform *transform, struct error *error)
{
    struct slice rest, line;
    const int status = skip_head(transform, &rest, error);

    while (status == 0 && slice_next(&rest, '\n', &line)) {
        struct catalog_item item = {release_of(line), .package.name = slice_of(transform->name)};
        struct gem_full_name gem;
        source_advance(&transform->source, rest);
        if (!gem_parse_release(item.key, &gem) || !read_requirements(line, &item.package))
            continue;
        item.package.version = gem.version;
        item.package.part = item.package.published_us > 0 ? PART_CODE : PART_MENTION;
        if (!catalog_add(transform, &item, true))
            break;
    }
    return catalog_finish(transform, status);
}

int rubygems_render_info(struct index_view *view, struct error *error)
{
    struct transform *transform = &view->transform;
    struct catalog_item item;
    struct slice rest, line;
    const int status = skip_head(transform, &rest, error);

    buffer_add_text(&transform->out.text, COMPACT_INDEX_EMPTY);
    while (status == 0 && sink_drain(&transform->out) && slice_next(&rest, '\n', &line)) {
        if (view_shows_key(view, release_of(line), &item)) {
            buffer_add(&transform->out.text, line);
            buffer_add_text(&transform->out.text, "\n");
        }
        source_advance(&transform->source, rest);
    }
    return status;
}

int rubygems_list_names(struct transform *transform, struct error *error)
{
    struct slice rest, line, name;
    const int status = skip_head(transform, &rest, error);

    while (status == 0 && sink_drain(&transform->out) && slice_next(&rest, '\n', &line)) {
        if (slice_cut(line, ' ', &name, NULL) && name.size > 0 && name.size < PACKAGE_NAME_MAX)
            keyed_add(&transform->writer, name, SLICE(""), &transform->out.text);
        source_advance(&transform->source, rest);
    }
    return catalog_finish(transform, status);
}

int rubygems_blank_checksums(struct transform *transform, struct error *error)
{
    struct slice rest, line;
    const int status = skip_head(transform, &rest, error);

    buffer_add(&transform->out.text,
               slice_head(transform->source.bytes, transform->source.bytes.size - rest.size));
    while (status == 0 && sink_drain(&transform->out) && slice_next(&rest, '\n', &line)) {
        if (slice_cut_last(line, ' ', &line, NULL)) {
            buffer_add(&transform->out.text, line);
            buffer_add_text(&transform->out.text, " " BLANK_MD5 "\n");
        }
        source_advance(&transform->source, rest);
    }
    return status;
}
