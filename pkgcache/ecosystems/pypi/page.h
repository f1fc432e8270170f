/* A project's page in the simple repository API (PEP 503, 658, 691, 700 and 714), in both forms. */
#pragma once

#include "pkgcache/index/view.h"

#define PYPI_JSON "application/vnd.pypi.simple.v1+json"

/* An item's `extra`. */
struct pypi_extra {
    struct slice requires_python, upload_time, yank_reason;
    bool is_yanked, has_metadata;
    struct checksums metadata;
};

deriver pypi_catalogue;
renderer pypi_render_json, pypi_render_html;

struct pypi_extra pypi_extra_of(const struct item *item);

bool pypi_is_file_name(struct slice name);

/* A file's name may start with any of several projects'. Each call gives a shorter one, from
 * `project` being the whole name. */
bool pypi_next_project(struct slice *project);
/* Empty if the file is not that project's. */
struct slice pypi_version_in(struct slice file, struct slice project);

/* Makes a link absolute, without its fragment. */
bool pypi_resolve(struct slice page, struct slice link, char *out, size_t size);
