/*
 * PyPI's JSON API, as views of a project's catalog. The files always come from the catalog, so the
 * rules apply to them as on the project's page.
 */
#pragma once

#include "pkgcache/index/view.h"

/*
 * Writes the index's spelling of the version that `detail` names, or the latest version if `detail`
 * is empty. Writes only a line end if no file of that version is shown.
 */
view_renderer pypi_render_version;

/*
 * These write the documents pypi/NAME/VERSION/json and pypi/NAME/json, for the version in `detail`.
 * The source is the registry's own document for that version. If the source is anything else,
 * `info` has only what the catalog tells, and clients read the rest from the files.
 */
view_renderer pypi_render_release, pypi_render_project;
