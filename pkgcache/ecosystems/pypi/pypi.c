/*
 * Python package indexes. A file is identified by its name alone, which contains the project's
 * name. So the file is found under whatever path an index or a lockfile gives for it.
 */
#include "lib/base/file.h"
#include "lib/package/ecosystems/pypi/version.h"
#include "pkgcache/ecosystems/pypi/examine.h"
#include "pkgcache/ecosystems/pypi/json_api.h"
#include "pkgcache/ecosystems/pypi/page.h"
#include "pkgcache/request/handler.h"

#define METADATA ".metadata"
#define JSON "application/json"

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

static int open_project(struct request_run *run, const struct package_name *project,
                        struct package_index *index)
{
    const int status = find_index(run, project, index);

    return status < 0 ? status : index_open(index, run, FRESHNESS_UNEXPIRED);
}

static int serve_provenance(struct request_run *run, struct slice name, struct slice file)
{
    const struct package_name project = ecosystem_normalise(ECOSYSTEM_PYPI, name);
    CLEANUP(index_close) struct package_index index = {0};
    struct cache_location location;
    struct catalog_item item;
    struct pypi_link link;
    int status = open_project(run, &project, &index);

    if (status < 0)
        return status;
    if (!catalog_find(index.mapping, file, &item) || pypi_extra_of(&item).provenance.size == 0)
        return request_refuse(run, REASON_NOT_IN_REGISTRY, NULL);
    if (!pypi_resolve(index.document.metadata.location, pypi_extra_of(&item).provenance, link.url,
                      sizeof(link.url)) ||
        !TEXT_FORMAT(location.key, "%s %s", run->registry->name, link.url))
        return request_refuse(run, REASON_REGISTRY_UNAVAILABLE, "its link is not a URL");
    status = request_admit(run, &item.package);
    return status < 0 ? status
                      : request_serve_document(run, &location, FRESHNESS_UNEXPIRED,
                                               "application/vnd.pypi.integrity.v1+json");
}

/* Refuses a version that the project's page does not show, with the rule that hides it. */
static int refuse_version(const struct request_run *run, const struct package_index *index,
                          struct slice version)
{
    struct catalog_item item;

    for (struct slice rest = keyed_records(index->mapping); catalog_next(&rest, &item);)
        if (pep440_compare(item.package.version, version) == 0) {
            const int status = request_admit(run, &item.package);
            if (status < 0)
                return status;
            break;
        }
    return request_refuse(run, REASON_NOT_IN_REGISTRY, NULL);
}

/* Finds the shown version that equals `asked`, or the latest if `asked` is empty. */
static int choose_version(const struct request_run *run, const struct package_index *index,
                          struct slice asked, char version[PACKAGE_VERSION_MAX])
{
    static const struct view_format choice = {"pypi-version", "text/plain", pypi_render_version};
    CLEANUP(file_unmap) struct slice text = {0};
    struct store_object view;
    int status = request_need_view(run, index, &choice, asked, SLICE(""), &view);

    if (status == 0)
        status = request_map(run, &view, &text);
    if (status < 0)
        return status;
    text_copy(version, PACKAGE_VERSION_MAX, slice_trim(text));
    return version[0] ? 0 : refuse_version(run, index, asked);
}

/*
 * Makes the registry's JSON document for the version the source of the index's views. Many indexes
 * have no such API, and say so in many ways, so a failure leaves the index as it is.
 */
static int use_description(const struct request_run *run, struct package_index *index,
                           const char *version)
{
    struct slice site = slice_of(run->root->url);
    char url[REGISTRY_URL_MAX], path[PACKAGE_PATH_MAX];
    struct stored_document document;

    if (!slice_strip_suffix(&site, "/simple"))
        return 0;
    TEXT_COPY(url, site);
    TEXT_FORMAT(path, "pypi/%.*s/%s/json", SLICE_ARGS(index->name), version);

    const struct cache_location location = request_locate_below(run, url, slice_of(path));
    const int status = request_need_document(
        run, &location, &(struct fetch_options){"application/json", .may_compress = true},
        FRESHNESS_UNEXPIRED, &document);
    if (status == 0)
        index->document.object = document.object;
    return status == -EAGAIN ? status : 0;
}

/* `asked` is empty for the document of the whole project. */
static int serve_json_api(struct request_run *run, struct slice name, struct slice asked)
{
    static const struct view_format whole = {"pypi-project", JSON, pypi_render_project},
                                    release = {"pypi-release", JSON, pypi_render_release};
    const struct package_name project = ecosystem_normalise(ECOSYSTEM_PYPI, name);
    CLEANUP(index_close) struct package_index index = {0};
    char version[PACKAGE_VERSION_MAX];
    struct store_object view;
    int status = open_project(run, &project, &index);

    if (status == 0)
        status = choose_version(run, &index, asked, version);
    if (status == 0)
        status = use_description(run, &index, version);
    if (status == 0)
        status = request_need_view(run, &index, asked.size > 0 ? &release : &whole,
                                   slice_of(version), SLICE(""), &view);
    return status < 0 ? status : request_serve_object(run, &view, JSON);
}

/* Reads a path that ends in pypi/PROJECT/json or pypi/PROJECT/VERSION/json. */
static bool parse_json_api_path(struct slice path, struct slice *project, struct slice *version)
{
    if (!slice_is(layout_take_last(&path), "json"))
        return false;
    *version = layout_take_last(&path);
    *project = layout_take_last(&path);
    if (!slice_is(*project, "pypi"))
        return slice_is(layout_take_last(&path), "pypi") && package_version_is_valid(*version);
    *project = *version;
    *version = SLICE("");
    return true;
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
    struct slice name, version, file;

    if (parse_json_api_path(run->path, &name, &version))
        return serve_json_api(run, name, version);
    if (pypi_parse_provenance_path(run->path, &name, &file))
        return serve_provenance(run, name, file);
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
    int status = open_project(run, &project, &index);

    for (struct slice rest = keyed_records(index.mapping);
         status == 0 && catalog_next(&rest, &item);) {
        has_version |= pep440_compare(item.package.version, pin->version) == 0;
        if (is_wanted(&item, pin) && (status = serve_from(*run, pin->name, item.key, false)) == 0 &&
            pypi_extra_of(&item).has_metadata)
            status = serve_from(*run, pin->name, item.key, true);
    }
    return status < 0 || has_version ? status : request_refuse(run, REASON_NOT_IN_REGISTRY, NULL);
}

const struct ecosystem_handler pypi_handler = {
    .serve = serve, .warm = warm, .examine = pypi_examine};
