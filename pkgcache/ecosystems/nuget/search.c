/* The results of a search. Each has a package's latest `version`, and all of its `versions`. */
#include "pkgcache/ecosystems/nuget/documents.h"

struct search_key {
    char text[PACKAGE_NAME_MAX + PACKAGE_VERSION_MAX];
};

static struct package_name name_of(const json_t *result)
{
    return ecosystem_normalise(ECOSYSTEM_NUGET, slice_of(json_text(result, "id")));
}

/* `holder` is a result, or an element of its `versions`. */
static struct search_key key_of(const char *name, const json_t *holder)
{
    struct search_key key;

    TEXT_FORMAT(key.text, "%s/%s", name, nuget_version_under(holder, "version").text);
    return key;
}

static void add_version(struct transform *transform, const char *name, const json_t *holder)
{
    const struct nuget_version version = nuget_version_under(holder, "version");
    const struct search_key key = key_of(name, holder);
    struct catalog_item item = {
        slice_of(key.text),
        .package = {.part = PART_MENTION, slice_of(name), slice_of(version.text)}};

    catalog_add(transform, &item, true);
}

int nuget_build_search_catalog(struct transform *transform, struct error *error)
{
    CLEANUP(json_release) json_t *root = NULL;
    const int status = nuget_parse_document(transform, "data", &root, error);
    const json_t *result, *each;
    size_t i, j;

    json_array_foreach(json_object_get(root, "data"), i, result) {
        const struct package_name name = name_of(result);
        add_version(transform, name.text, result);
        json_array_foreach(json_object_get(result, "versions"), j, each)
            add_version(transform, name.text, each);
    }
    return catalog_finish(transform, status);
}

static bool shows(struct index_view *view, const char *name, const json_t *holder)
{
    const struct search_key key = key_of(name, holder);
    struct catalog_item item;

    return view_shows_key(view, slice_of(key.text), &item);
}

static bool filter_version(struct index_view *view, json_t *holder, const void *name)
{
    const struct nuget_version version = nuget_version_under(holder, "version");

    nuget_link_registration(view, holder, "@id", name, version.text);
    return shows(view, name, holder);
}

/* Returns NULL if there are no versions. */
static json_t *find_latest(const json_t *versions)
{
    json_t *latest = NULL, *each;
    size_t i;

    json_array_foreach(versions, i, each) {
        json_t *version = json_object_get(each, "version");
        if (!latest || nuget_compare(json_slice(version), json_slice(latest)) > 0)
            latest = version;
    }
    return latest;
}

static bool filter_result(struct index_view *view, json_t *result, const void *context)
{
    const struct package_name name = name_of(result);

    (void)context;
    nuget_link_registration(view, result, "@id", name.text, "");
    nuget_link_registration(view, result, "registration", name.text, "");
    nuget_filter_array(view, result, "versions", filter_version, name.text);
    if (shows(view, name.text, result))
        return true;

    json_t *latest = find_latest(json_object_get(result, "versions"));
    return latest && json_object_set(result, "version", latest) == 0;
}

int nuget_render_search(struct index_view *view, struct error *error)
{
    CLEANUP(json_release) json_t *root = NULL;

    if (nuget_parse_document(&view->transform, "data", &root, error) < 0)
        return -EBADMSG;
    json_object_del(root, "@context"); /* it has the feed's own base URL */
    nuget_filter_array(view, root, "data", filter_result, NULL);
    buffer_add_json_line(&view->transform.out.text, root);
    return 0;
}
