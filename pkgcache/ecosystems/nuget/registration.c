/*
 * A registration's index lists pages. Each page covers a range of versions, and either holds a leaf
 * for each of them, or links to a document that does.
 */
#include "pkgcache/ecosystems/nuget/documents.h"

struct page_key {
    char text[2 * PACKAGE_VERSION_MAX];
};

/* The result is empty unless the page has both of its bounds. */
static struct page_key key_of(const json_t *page)
{
    const struct nuget_version lower = nuget_version_under(page, "lower"),
                               upper = nuget_version_under(page, "upper");
    struct page_key key = {""};

    if (lower.text[0] && upper.text[0])
        TEXT_FORMAT(key.text, "%s/%s", lower.text, upper.text);
    return key;
}

static bool has_leaves(const json_t *page)
{
    return json_is_array(json_object_get(page, "items"));
}

int nuget_build_page_catalog(struct transform *transform, struct error *error)
{
    CLEANUP(json_release) json_t *root = NULL;
    const int status = nuget_parse_document(transform, "items", &root, error);
    const json_t *page;
    size_t i;

    json_array_foreach(json_object_get(root, "items"), i, page) {
        const struct nuget_version upper = nuget_version_under(page, "upper");
        const struct page_key key = key_of(page);
        struct catalog_item item = {
            slice_of(key.text), slice_of(json_text(page, "@id")),
            .package = {.part = PART_MENTION, slice_of(transform->name), slice_of(upper.text)}};
        if (!has_leaves(page))
            catalog_add(transform, &item, true);
    }
    return catalog_finish(transform, status);
}

static void link_dependencies(const struct index_view *view, const json_t *entry)
{
    json_t *group, *dependency;
    size_t i, j;

    json_array_foreach(json_object_get(entry, "dependencyGroups"), i, group) {
        json_array_foreach(json_object_get(group, "dependencies"), j, dependency) {
            const struct package_name name =
                ecosystem_normalise(ECOSYSTEM_NUGET, slice_of(json_text(dependency, "id")));
            if (name.text[0])
                nuget_link_registration(view, dependency, "registration", name.text, "");
            else
                json_object_del(dependency, "registration");
        }
    }
}

static bool filter_leaf(struct index_view *view, json_t *leaf, const void *context)
{
    json_t *entry = json_object_get(leaf, "catalogEntry");
    const struct nuget_version version = nuget_version_under(entry, "version");
    const char *name = view->transform.name;
    struct catalog_item item;

    (void)context;
    if (!view_shows_key(view, slice_of(version.text), &item))
        return false;
    nuget_link_registration(view, leaf, "@id", name, version.text);
    nuget_link_registration(view, leaf, "registration", name, "");
    nuget_link_package(view, leaf, name, version.text);
    nuget_link_package(view, entry, name, version.text);
    link_dependencies(view, entry);
    return true;
}

/* A page keeps its bounds, because they are also its name. */
static void link_page(const struct index_view *view, json_t *page, bool is_inline)
{
    const char *name = view->transform.name;
    const struct page_key key = key_of(page);

    json_object_set_new(page, "@id",
                        json_sprintf(is_inline ? "%s/" NUGET_REGISTRATIONS "/%s/index.json#page/%s"
                                               : "%s/" NUGET_REGISTRATIONS "/%s/page/%s.json",
                                     view->base, name, key.text));
    nuget_link_registration(view, page, "parent", name, "");
}

/* Filters the object's `items`, and corrects its `count`. */
static size_t filter_items(struct index_view *view, json_t *object, nuget_element_filter *filter)
{
    const size_t count = nuget_filter_array(view, object, "items", filter, NULL);

    json_object_set_new(object, "count", json_integer((json_int_t)count));
    return count;
}

static bool filter_page(struct index_view *view, json_t *page, const void *context)
{
    (void)context;
    link_page(view, page, has_leaves(page));
    return has_leaves(page) ? filter_items(view, page, filter_leaf) > 0 : key_of(page).text[0] != 0;
}

int nuget_render_registration(struct index_view *view, struct error *error)
{
    CLEANUP(json_release) json_t *root = NULL;

    if (nuget_parse_document(&view->transform, "items", &root, error) < 0)
        return -EBADMSG;
    nuget_link_registration(view, root, "@id", view->transform.name, "");
    filter_items(view, root, filter_page);
    buffer_add_json_line(&view->transform.out.text, root);
    return 0;
}

int nuget_render_page(struct index_view *view, struct error *error)
{
    CLEANUP(json_release) json_t *root = NULL;

    if (nuget_parse_document(&view->transform, "items", &root, error) < 0)
        return -EBADMSG;
    link_page(view, root, false);
    filter_items(view, root, filter_leaf);
    buffer_add_json_line(&view->transform.out.text, root);
    return 0;
}
