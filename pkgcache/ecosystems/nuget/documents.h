/*
 * A feed's JSON documents that list versions. Each is rendered with the links that lead to packages
 * pointing below the registry's root.
 */
#pragma once

#include "lib/formats/json.h"
#include "lib/package/ecosystems/nuget/layout.h"
#include "lib/package/ecosystems/nuget/version.h"
#include "pkgcache/index/view.h"

/* Where the gateway's own service index puts each resource, besides NUGET_PACKAGES. */
#define NUGET_REGISTRATIONS "registration"
#define NUGET_SEARCH "query"
#define NUGET_VULNERABILITIES "vulnerabilities"

#define NUGET_JSON "application/json"

/* A package's list of versions (version_list.c). Items are keyed by the normalised version. */
transform_function nuget_build_version_catalog;
view_renderer nuget_render_versions;

/*
 * A package's registration (registration.c), which is an index and pages that describe versions.
 * The catalog lists the pages that the index only links to, keyed by LOWER/UPPER. The views take
 * the catalog of the list of versions, because one page cannot tell whether any version passes.
 */
transform_function nuget_build_page_catalog;
view_renderer nuget_render_registration, nuget_render_page;

/* The results of a search (search.c). Items are keyed by NAME/VERSION. */
transform_function nuget_build_search_catalog;
view_renderer nuget_render_search;

/* Helpers for those three files (documents.c) */

/* Parses the transform's source, which must have an array under `key`. The caller owns `*root`. */
MUST_CHECK int nuget_parse_document(const struct transform *transform, const char *key,
                                    json_t **root, struct error *error);

struct nuget_version nuget_version_under(const json_t *object, const char *key);

/* Each sets a member of the object to a link. An empty `version` gives the registration's index. */
void nuget_link_registration(const struct index_view *view, json_t *object, const char *key,
                             const char *name, const char *version);
void nuget_link_package(const struct index_view *view, json_t *object, const char *name,
                        const char *version);

/* Edits an element of an array, and returns whether to keep it. */
typedef bool nuget_element_filter(struct index_view *view, json_t *element, const void *context);

/* Filters the array under `key`, and returns how many elements are left. */
size_t nuget_filter_array(struct index_view *view, json_t *object, const char *key,
                          nuget_element_filter *filter, const void *context);
