/* A package's list of versions, {"versions": [...]}, which is all that a restore reads. */
#include "pkgcache/ecosystems/nuget/documents.h"

int nuget_build_version_catalog(struct transform *transform, struct error *error)
{
    CLEANUP(json_release) json_t *root = NULL;
    const int status = nuget_parse_document(transform, "versions", &root, error);
    const json_t *listed;
    size_t i;

    json_array_foreach(json_object_get(root, "versions"), i, listed) {
        const struct nuget_version version = nuget_normalise_version(json_slice(listed));
        struct catalog_item item = {
            slice_of(version.text),
            .package = {.part = PART_MENTION, slice_of(transform->name), slice_of(version.text)}};
        catalog_add(transform, &item, true);
    }
    return catalog_finish(transform, status);
}

int nuget_render_versions(struct index_view *view, struct error *error)
{
    struct index_sink *out = &view->transform.out;
    struct slice rest = keyed_records(view->catalog.bytes);
    struct catalog_item item;

    (void)error;
    buffer_add_text(&out->text, "{\"versions\":[");
    for (const char *comma = ""; sink_drain(out) && view_next(view, &rest, &item); comma = ",") {
        buffer_add_text(&out->text, comma);
        buffer_add_json_string(&out->text, item.key);
    }
    buffer_add_text(&out->text, "]}\n");
    return 0;
}
