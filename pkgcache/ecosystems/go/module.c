#include "pkgcache/ecosystems/go/module.h"

#include "lib/formats/json.h"
#include "lib/package/ecosystems/go/escape.h"

#define INFO_MAX (64 * KIB)
#define INDEX_LINE_MAX (4 * KIB)

static struct catalog_item item_for(const struct transform *transform, struct slice version)
{
    return (struct catalog_item){
        version,
        .package = {.part = PART_MENTION, .name = slice_of(transform->name), .version = version}};
}

static bool is_version(struct slice text)
{
    return slice_starts_with(text, "v") && package_version_is_valid(text);
}

/* Go prefers any release to any pre-release. */
static int compare_by_preference(const void *a, const void *b)
{
    const struct slice first = *(const struct slice *)a, second = *(const struct slice *)b;
    const int order = slice_contains(second, "-") - slice_contains(first, "-");

    return order ? order : semver_compare(first, second);
}

int go_build_list_catalog(struct transform *transform, struct error *error)
{
    CLEANUP(buffer_free)
    struct buffer versions = BUFFER_UP_TO(VIEW_VERSIONS_MAX * sizeof(struct slice));

    for (struct slice rest = transform->source.bytes, line, version;
         !versions.failed && slice_next(&rest, '\n', &line);)
        if (slice_next_word(&line, &version) && is_version(version))
            buffer_add(&versions, SLICE_OF_OBJECT(version));
    if (versions.failed)
        return catalog_finish(transform, FAIL(error, -EFBIG, "the index has too many versions"));

    struct slice *sorted = (void *)versions.storage;
    const size_t count = sorted ? buffer_size(&versions) / sizeof(*sorted) : 0;
    if (count > 0)
        qsort(sorted, count, sizeof(*sorted), compare_by_preference);
    for (size_t i = 0; i < count; i++) {
        struct catalog_item item = item_for(transform, sorted[i]);
        catalog_note_seen(transform, item.package);
        catalog_add(transform, &item, true);
    }
    return catalog_finish(transform, 0);
}

int go_build_info_catalog(struct transform *transform, struct error *error)
{
    CLEANUP(json_release)
    json_t *info = json_parse(slice_head(transform->source.bytes, INFO_MAX), NULL);
    struct catalog_item item = item_for(transform, slice_of(json_text(info, "Version")));

    item.extra = slice_head(slice_of(json_text(info, "Time")), 2 * sizeof(struct timestamp));
    if (is_version(item.key))
        catalog_add(transform, &item, false);
    return catalog_finish(transform,
                          transform->writer.offset > 0
                              ? 0
                              : FAIL(error, -EBADMSG, "what it says of the version names none"));
}

int go_render_list(struct index_view *view, struct error *error)
{
    struct catalog_item item;

    (void)error;
    for (struct slice rest = keyed_records(view->catalog.bytes);
         sink_drain(&view->transform.out) && view_next(view, &rest, &item);)
        buffer_format(&view->transform.out.text, "%.*s\n", SLICE_ARGS(item.key));
    return 0;
}

bool go_read_index_entry(struct slice line, struct go_index_entry *entry)
{
    CLEANUP(json_release) json_t *root = json_parse(slice_head(line, INDEX_LINE_MAX), NULL);
    const struct slice name = slice_of(json_text(root, "Path"));
    const struct slice version = slice_of(json_text(root, "Version"));

    return package_path_is_valid(name) && is_version(version) &&
           slice_is_alphanumeric_or(version, ".+-") && go_escape(name, &entry->name) &&
           go_escape(version, &entry->version) &&
           timestamp_parse(slice_of(json_text(root, "Timestamp")), &entry->time_us) == 0;
}
