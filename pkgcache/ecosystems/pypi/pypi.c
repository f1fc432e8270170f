/*
 * Python package indexes. A file is identified by its name alone, which contains the project's
 * name. So the file is found under whatever path an index or a lockfile gives for it.
 */
#include "lib/package/ecosystems/pypi/version.h"
#include "pkgcache/ecosystems/pypi/page.h"
#include "pkgcache/request/handler.h"

#define METADATA ".metadata"

static const struct index_format format = {
    "pypi", pypi_build_catalog, {PYPI_JSON ", text/html;q=0.1", .may_compress = true}};

static int find_index(struct request_run *run, const struct package_name *project,
                      struct package_index *index)
{
    int status = request_choose_registry(run, slice_of(project->text));

    index->format = &format;
    index->name = slice_of(project->text);
    index->location = index->files = request_locate(run, "%s/", project->text);
    return status;
}

static int complete_file(const struct request_run *run, const struct package_index *index,
                         const struct catalog_item *item, struct package_artifact *artifact)
{
    return pypi_resolve(index->document.metadata.location, item->url, artifact->url,
                        sizeof(artifact->url) - strlen(METADATA))
               ? 0
               : request_refuse(run, REASON_REGISTRY_UNAVAILABLE, "its link is not a URL");
}

static int complete_metadata(const struct request_run *run, const struct package_index *index,
                             const struct catalog_item *item, struct package_artifact *artifact)
{
    const struct pypi_extra extra = pypi_extra_of(item);
    int status = complete_file(run, index, item, artifact);

    if (status < 0)
        return status;

    char *query = artifact->url + strcspn(artifact->url, "?");
    memmove(query + strlen(METADATA), query, strlen(query) + 1);
    slice_copy(SLICE(METADATA), query, strlen(METADATA));
    artifact->package.part = PART_SIDECAR;
    artifact->package.size = 0;
    artifact->sidecar_checksums = extra.metadata;
    return extra.has_metadata ? 0 : request_refuse(run, REASON_NOT_IN_REGISTRY, NULL);
}

static int serve_from(struct request_run run, struct slice project, struct slice file,
                      bool is_metadata)
{
    const struct package_name name = ecosystem_normalise(ECOSYSTEM_PYPI, project);
    CLEANUP(index_close) struct package_index index = {0};

    request_name_version(&run, slice_of(name.text), pypi_version_in(file, project));

    int status = find_index(&run, &name, &index);
    if (status < 0)
        return status;
    if (is_metadata)
        return request_serve_listed(&run, &index, file, METADATA, complete_metadata);
    return request_serve_listed(&run, &index, file, "", complete_file);
}

static int serve_file(const struct request_run *run)
{
    struct slice file = path_base(run->path), directory = path_directory(run->path);
    const bool is_metadata = slice_strip_suffix(&file, METADATA);
    int status = request_refuse_path(run);

    slice_strip_suffix(&directory, "/");
    if (directory.size > 0 && pypi_version_in(file, path_base(directory)).size > 0)
        return serve_from(*run, path_base(directory), file, is_metadata);
    for (struct slice project = file; status == -ENOENT && pypi_next_project(&project);)
        status = serve_from(*run, project, file, is_metadata);
    return status;
}

/*
 * pip prints no reason for a refused page, so a denied project's page is served and its files are
 * refused.
 */
static int serve(struct request_run *run)
{
    static const struct view_format json = {"pypi-json", PYPI_JSON, pypi_render_json},
                                    html = {"pypi-html", "text/html; charset=utf-8",
                                            pypi_render_html};
    const struct package_name project = ecosystem_normalise(ECOSYSTEM_PYPI, run->path);
    CLEANUP(index_close) struct package_index index = {0};

    if (!run->is_directory && pypi_is_file_name(run->path))
        return serve_file(run);

    int status = find_index(run, &project, &index);
    if (status < 0)
        return status;
    return request_serve_view(run, &index, run->wants_json ? &json : &html);
}

static bool is_wanted(const struct catalog_item *item, const struct lockfile_pin *pin)
{
    bool is_pinned = slice_trim(pin->checksums).size == 0;

    if (pep440_compare(item->package.version, pin->version) != 0 ||
        (slice_ends_with(item->key, ".whl") && !slice_ends_with(item->key, "-any.whl") &&
         !slice_contains(item->key, "linux")))
        return false;
    for (struct slice rest = pin->checksums, word; slice_next_word(&rest, &word);) {
        struct checksums sums = {0};
        checksums_add_named(&sums, word);
        is_pinned |= !checksums_differ(&sums, &item->package.checksums);
    }
    return is_pinned;
}

/* Sandboxes run Linux, so wheels for other systems are skipped. */
static int warm(struct request_run *run, const struct lockfile_pin *pin)
{
    const struct package_name project = ecosystem_normalise(ECOSYSTEM_PYPI, pin->name);
    CLEANUP(index_close) struct package_index index = {0};
    bool has_version = false;
    struct catalog_item item;
    int status = find_index(run, &project, &index);

    if (status == 0)
        status = index_open(&index, run, FRESHNESS_UNEXPIRED);
    for (struct slice rest = keyed_records(index.mapping);
         status == 0 && catalog_next(&rest, &item);) {
        has_version |= pep440_compare(item.package.version, pin->version) == 0;
        if (is_wanted(&item, pin) && (status = serve_from(*run, pin->name, item.key, false)) == 0 &&
            pypi_extra_of(&item).has_metadata)
            status = serve_from(*run, pin->name, item.key, true);
    }
    return status < 0 || has_version ? status : request_refuse(run, REASON_NOT_IN_REGISTRY, NULL);
}

const struct ecosystem_handler pypi_handler = {.serve = serve, .warm = warm};
