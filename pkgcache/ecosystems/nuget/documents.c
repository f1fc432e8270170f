#include "pkgcache/ecosystems/nuget/documents.h"

#define DOCUMENT_SIZE_MAX (16 * MIB)

int nuget_parse_document(const struct transform *transform, const char *key, json_t **root,
                         struct error *error)
{
    struct slice text = transform->source.bytes;
    json_error_t json_error;

    slice_strip_prefix(&text, UTF8_BYTE_ORDER_MARK);
    if (text.size == 0 || text.size > DOCUMENT_SIZE_MAX)
        return FAIL(error, -EBADMSG, "the index is empty, or larger than %zu MiB",
                    DOCUMENT_SIZE_MAX / MIB);
    if (!(*root = json_parse_as(text, JSON_ALLOW_NUL, &json_error)))
        return FAIL(error, -EBADMSG, "the index cannot be read at line %d: %s", json_error.line,
                    json_error.text);
    return json_is_array(json_object_get(*root, key))
               ? 0
               : FAIL(error, -EBADMSG, "the index has no list '%s'", key);
}

struct nuget_version nuget_version_under(const json_t *object, const char *key)
{
    return nuget_normalise_version(json_slice(json_object_get(object, key)));
}

void nuget_link_registration(const struct index_view *view, json_t *object, const char *key,
                             const char *name, const char *version)
{
    json_object_set_new(object, key,
                        json_sprintf("%s/" NUGET_REGISTRATIONS "/%s/%s.json", view->base, name,
                                     version[0] ? version : "index"));
}

void nuget_link_package(const struct index_view *view, json_t *object, const char *name,
                        const char *version)
{
    json_object_set_new(object, "packageContent",
                        json_sprintf("%s/" NUGET_PACKAGES "/" NUGET_PACKAGE_PATH, view->base, name,
                                     version, name, version));
}

size_t nuget_filter_array(struct index_view *view, json_t *object, const char *key,
                          nuget_element_filter *filter, const void *context)
{
    json_t *array = json_object_get(object, key), *element;
    size_t kept = 0, i;

    json_array_foreach(array, i, element)
        if (filter(view, element, context))
            json_array_set(array, kept++, element);
    while (json_array_size(array) > kept)
        json_array_remove(array, json_array_size(array) - 1);
    return kept;
}
