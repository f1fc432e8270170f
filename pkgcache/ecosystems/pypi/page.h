/*
 * A project's page in the simple repository API (PEP 503, 658, 691, 700, 714, 740 and 792), as HTML
 * or JSON.
 */
#pragma once

#include "pkgcache/index/view.h"

#define PYPI_JSON "application/vnd.pypi.simple.v1+json"

/* The unpacked form of an item's `extra`. */
struct pypi_extra {
    struct slice requires_python, upload_time, yank_reason, provenance;
    bool is_yanked, has_metadata;
    struct checksums metadata;
};

/* Both members are empty if the page gives no status. */
struct pypi_status {
    char status[32], reason[512];
};

struct pypi_link {
    char url[2 * URL_MAX];
};

transform_function pypi_build_catalog;
view_renderer pypi_render_json, pypi_render_html;

struct pypi_extra pypi_extra_of(const struct catalog_item *item);

struct pypi_status pypi_read_status(struct slice page);

/*
 * Returns the URL for a file. The index's own link is kept if it leads back to the cache, so that
 * lockfiles come out the same as without the gateway.
 */
struct pypi_link pypi_link_to(const struct index_view *view, const struct catalog_item *item);

/* Reads a path that ends in integrity/PROJECT/VERSION/FILE/provenance. */
bool pypi_parse_provenance_path(struct slice path, struct slice *project, struct slice *file);

bool pypi_is_file_name(struct slice name);

/*
 * A file name can be ambiguous about where the project's name ends. Set `project` to the file name;
 * each call then shortens it to the next candidate, or returns false.
 */
bool pypi_next_project(struct slice *project);
/*
 * Returns the version in a file name, or an empty slice if the file does not belong to the project.
 */
struct slice pypi_version_in(struct slice file, struct slice project);

/* Resolves a link against the page's URL, and drops the fragment. */
bool pypi_resolve(struct slice page, struct slice link, char *out, size_t size);
