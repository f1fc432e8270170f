/*
 * NuGet's V3 protocol. Below a registry's root, the gateway serves:
 *
 *     index.json                                       the service index
 *     flatcontainer/NAME/index.json                    the list of versions
 *     flatcontainer/NAME/VERSION/NAME.VERSION.nupkg    the package, and beside it NAME.nuspec
 *     registration/NAME/index.json                     with page/LOWER/UPPER.json and VERSION.json
 *     query                                            search
 *     vulnerabilities/                                 data for audits
 *
 * A feed's lists give no hashes, so a package is trusted on first use. It is dated by its file's
 * Last-Modified, because an author changes `published` by unlisting a version.
 */
#include "pkgcache/ecosystems/nuget/documents.h"
#include "pkgcache/ecosystems/nuget/nupkg.h"
#include "pkgcache/ecosystems/nuget/service_index.h"
#include "pkgcache/ecosystems/nuget/vulnerabilities.h"

#define SEARCH_PARAMETERS "q skip take prerelease semVerLevel packageType"

enum {
    ID_SIZE_MAX = 100, /* NuGet's own limit on a name */
    DATES_MAX = 16,    /* how many releases, and how many pre-releases, are dated for one list */
};

/* What a request knows of one package. Release it with close_package(). */
struct nuget_package {
    struct package_name name;
    struct registry_root base_address; /* the feed's, for packages */
    struct package_index versions;
};

static void close_package(struct nuget_package *package)
{
    index_close(&package->versions);
}

static int choose_package(struct request_run *run, struct slice name, struct nuget_package *package)
{
    if (name.size > ID_SIZE_MAX || slice_starts_with(name, "."))
        return request_refuse_path(run);

    const int status = request_choose_registry(run, name);
    package->name = ecosystem_normalise(ECOSYSTEM_NUGET, name);
    package->versions.name = slice_of(package->name.text);
    /* Files are stored under the root, so that they outlast a move of the feed's resources. */
    package->versions.files = request_locate(run, NUGET_PACKAGES "/%s/", package->name.text);
    return status < 0 ? status : request_admit_name(run, package->versions.name);
}

static struct cache_location locate_index(const struct request_run *run,
                                          const struct registry_root *resource, const char *name)
{
    char path[PACKAGE_PATH_MAX];

    TEXT_FORMAT(path, "%s/index.json", name);
    return request_locate_below(run, resource->url, slice_of(path));
}

static int locate_versions(const struct request_run *run, struct nuget_package *package)
{
    static const struct index_format format = {
        "nuget", nuget_build_version_catalog, {.may_compress = true}};
    const int status = nuget_need_resource(run, RESOURCE_PACKAGES, &package->base_address);

    if (status < 0)
        return status;
    package->versions.format = &format;
    package->versions.location = locate_index(run, &package->base_address, package->name.text);
    return 0;
}

static int open_versions(const struct request_run *run, struct nuget_package *package)
{
    const int status = locate_versions(run, package);

    return status < 0 ? status : index_open(&package->versions, run, FRESHNESS_UNEXPIRED);
}

/* Returns the location of a version's .nupkg or .nuspec in the feed. */
static struct cache_location locate_file(const struct request_run *run,
                                         const struct nuget_package *package, struct slice version,
                                         enum package_part part)
{
    const char *name = package->name.text;
    char text[PACKAGE_VERSION_MAX], path[PACKAGE_PATH_MAX];

    TEXT_COPY(text, version);
    if (part == PART_DESCRIPTION)
        TEXT_FORMAT(path, "%s/%s/%s.nuspec", name, text, name);
    else
        TEXT_FORMAT(path, NUGET_PACKAGE_PATH, name, text, name, text);
    return request_locate_below(run, package->base_address.url, slice_of(path));
}

/* Files */

static int complete(const struct request_run *run, const struct package_index *index,
                    enum package_part part, struct package_artifact *artifact)
{
    const struct cache_location location = locate_file(
        run, CONTAINER_OF(index, struct nuget_package, versions), artifact->package.version, part);

    TEXT_COPY(artifact->url, slice_of(location_url(&location)));
    artifact->package.part = part;
    artifact->is_dated_by_header = true;
    return 0;
}

static int complete_nupkg(const struct request_run *run, const struct package_index *index,
                          const struct catalog_item *item, struct package_artifact *artifact)
{
    (void)item;
    artifact->add_digest = nuget_digest_package;
    return complete(run, index, PART_CODE, artifact);
}

static int complete_nuspec(const struct request_run *run, const struct package_index *index,
                           const struct catalog_item *item, struct package_artifact *artifact)
{
    (void)item;
    return complete(run, index, PART_DESCRIPTION, artifact);
}

static int serve_file(struct request_run *run, struct slice name, struct slice any_version,
                      enum package_part part)
{
    const struct nuget_version normal = nuget_normalise_version(any_version);
    const struct slice version = slice_of(normal.text);
    CLEANUP(close_package) struct nuget_package package = {0};

    if (version.size == 0)
        return request_refuse_path(run);
    request_name_version(run, name, version);

    int status = choose_package(run, name, &package);
    if (status < 0)
        return status;
    /* An offline view lists the versions below `files`, and a .nuspec alone must not count. */
    if (part == PART_DESCRIPTION)
        package.versions.files = request_locate(run, "nuspec/%s/", package.name.text);

    struct cache_location stored = package.versions.files;
    location_append(&stored, "", version);
    if ((status = request_serve_stored(run, &stored, true)) != -ENOENT)
        return status;
    status = locate_versions(run, &package);
    if (status == -EIO && store_find(run->store, stored.key))
        return request_serve_stored(run, &stored, false);
    return status < 0 ? status
                      : request_serve_listed(run, &package.versions, version, "",
                                             part == PART_CODE ? complete_nupkg : complete_nuspec);
}

/* Lists of versions */

/*
 * Dates the latest releases, or the latest pre-releases, back to the first that passes. The two are
 * dated apart because the list is in the order of versions, where last year's preview of the next
 * major version follows today's release.
 */
static int list_too_young(const struct request_run *run, const struct nuget_package *package,
                          bool are_prereleases, struct buffer *too_young)
{
    struct catalog_item latest[DATES_MAX], item;
    size_t count = 0;

    for (struct slice rest = keyed_records(package->versions.mapping); catalog_next(&rest, &item);)
        if (slice_contains(item.key, "-") == are_prereleases)
            latest[count++ % DATES_MAX] = item;
    for (size_t i = 0; i < MIN(count, DATES_MAX); i++) {
        struct package *each = &latest[(count - 1 - i) % DATES_MAX].package;
        const struct cache_location file = locate_file(run, package, each->version, PART_CODE);
        int status = request_permits(run, each);
        if (status == 0)
            continue;
        if (status > 0 && (status = request_need_date(run, &file, each)) == 0)
            status = request_permits(run, each);
        /* A version that cannot be dated stays listed, and is judged when it is downloaded. */
        if (status != 0)
            return status == -EAGAIN ? status : 0;
        buffer_format(too_young, " %.*s ", SLICE_ARGS(each->version));
    }
    return 0;
}

/* Serves `document`, with the versions that the package's open list would show. */
static int serve_filtered(const struct request_run *run, const struct nuget_package *package,
                          const struct stored_document *document, const struct view_format *format)
{
    char storage[2 * DATES_MAX * (PACKAGE_VERSION_MAX + 2)];
    struct buffer too_young = BUFFER_IN(storage);
    struct package_index index = package->versions;
    struct store_object view;
    int status = 0;

    if (request_limits(run)->min_age_ms > 0 &&
        (status = list_too_young(run, package, false, &too_young)) == 0)
        status = list_too_young(run, package, true, &too_young);
    index.document = *document;
    if (status == 0)
        status = request_need_view(run, &index, format, SLICE(""), buffer_slice(&too_young), &view);
    return status < 0 ? status : request_serve_object(run, &view, format->type);
}

static int serve_versions(struct request_run *run, struct slice name)
{
    static const struct view_format format = {"nuget-versions", NUGET_JSON, nuget_render_versions};
    CLEANUP(close_package) struct nuget_package package = {0};
    int status = choose_package(run, name, &package);

    if (status == 0)
        status = open_versions(run, &package);
    return status < 0 ? status : serve_filtered(run, &package, &package.versions.document, &format);
}

static int serve_flat_container(struct request_run *run, struct slice path)
{
    struct slice name = {0}, version = {0};
    char file[PACKAGE_PATH_MAX];

    slice_next(&path, '/', &name);
    if (slice_is(path, "index.json"))
        return serve_versions(run, name);
    slice_next(&path, '/', &version);
    if (TEXT_FORMAT(file, "%.*s.nuspec", SLICE_ARGS(name)) && slice_is_nocase(path, file))
        return serve_file(run, name, version, PART_DESCRIPTION);
    TEXT_FORMAT(file, "%.*s.%.*s.nupkg", SLICE_ARGS(name), SLICE_ARGS(version));
    return slice_is_nocase(path, file) ? serve_file(run, name, version, PART_CODE)
                                       : request_refuse_path(run);
}

/* Registrations */

static int open_registration(const struct request_run *run, const struct nuget_package *package,
                             struct package_index *index)
{
    static const struct index_format format = {
        "nuget-pages", nuget_build_page_catalog, {.may_compress = true}};
    struct registry_root resource;
    const int status = nuget_need_resource(run, RESOURCE_REGISTRATIONS, &resource);

    if (status < 0)
        return status;
    index->format = &format;
    index->name = package->versions.name;
    index->location = locate_index(run, &resource, package->name.text);
    return index_open(index, run, FRESHNESS_UNEXPIRED);
}

static int serve_page(const struct request_run *run, const struct nuget_package *package,
                      const struct package_index *registration, struct slice key)
{
    static const struct view_format format = {"nuget-page", NUGET_JSON, nuget_render_page};
    struct stored_document document;
    struct cache_location location;
    struct catalog_item page;

    if (!catalog_find(registration->mapping, key, &page))
        return request_refuse(run, REASON_NOT_IN_REGISTRY, NULL);

    int status = nuget_locate_link(run, page.url, &location);
    if (status == 0)
        status = request_need_document(run, &location, &registration->format->options,
                                       FRESHNESS_UNEXPIRED, &document);
    return status < 0 ? status : serve_filtered(run, package, &document, &format);
}

/* A leaf's own document need have nothing but links, so the feed is not asked for it. */
static int serve_leaf(const struct request_run *run, const struct nuget_package *package,
                      struct slice any_version)
{
    const struct nuget_version version = nuget_normalise_version(any_version);
    const char *name = package->name.text;
    char text[3 * (URL_MAX + PACKAGE_PATH_MAX)];
    struct catalog_item item;

    if (!catalog_find(package->versions.mapping, slice_of(version.text), &item))
        return request_refuse(run, REASON_NOT_IN_REGISTRY, NULL);

    const int status = request_admit(run, &item.package);
    TEXT_FORMAT(text,
                "{\"@id\":\"%s/" NUGET_REGISTRATIONS "/%s/%s.json\","
                "\"registration\":\"%s/" NUGET_REGISTRATIONS "/%s/index.json\","
                "\"packageContent\":\"%s/" NUGET_PACKAGES "/" NUGET_PACKAGE_PATH "\"}\n",
                run->base, name, version.text, run->base, name, run->base, name, version.text, name,
                version.text);
    return status < 0 ? status : request_serve_text(run, slice_of(text), NUGET_JSON);
}

static int serve_registration(struct request_run *run, struct slice path)
{
    static const struct view_format format = {"nuget-registration", NUGET_JSON,
                                              nuget_render_registration};
    CLEANUP(close_package) struct nuget_package package = {0};
    CLEANUP(index_close) struct package_index registration = {0};
    struct slice name;

    if (!slice_cut(path, '/', &name, &path) || !slice_strip_suffix(&path, ".json"))
        return request_refuse_path(run);

    int status = choose_package(run, name, &package);
    if (status < 0 || (status = open_versions(run, &package)) < 0)
        return status;

    const bool is_page = slice_strip_prefix(&path, "page/");
    if (!is_page && !slice_is(path, "index"))
        return serve_leaf(run, &package, path);
    if ((status = open_registration(run, &package, &registration)) < 0)
        return status;
    return is_page ? serve_page(run, &package, &registration, path)
                   : serve_filtered(run, &package, &registration.document, &format);
}

/* Search */

static int serve_search(const struct request_run *run)
{
    static const struct index_format format = {"nuget-search", nuget_build_search_catalog, {0}};
    static const struct view_format view = {"nuget-results", NUGET_JSON, nuget_render_search};
    CLEANUP(index_close) struct package_index index = {.format = &format};
    struct registry_root resource;
    int status = nuget_need_resource(run, RESOURCE_SEARCH, &resource);

    index.files = request_locate(run, NUGET_SEARCH "/");
    if (status == 0)
        status = nuget_locate_link(run, slice_of(resource.url), &index.location);
    if (status == 0)
        status = request_admit_search(run, &index.location, SEARCH_PARAMETERS);
    return status < 0 ? status : request_serve_view(run, &index, &view);
}

static int serve(struct request_run *run)
{
    struct slice path = run->path, resource = {0};

    if (slice_is(path, NUGET_SERVICE_INDEX))
        return nuget_serve_service_index(run);
    if (slice_is(path, NUGET_SEARCH))
        return serve_search(run);
    slice_next(&path, '/', &resource);
    /* Scripts also use the public feed's own paths: v3-flatcontainer, registration5-gz-semver2. */
    if (slice_is_among(resource, NUGET_PACKAGES " v3-" NUGET_PACKAGES))
        return serve_flat_container(run, path);
    if (slice_starts_with(resource, NUGET_REGISTRATIONS))
        return serve_registration(run, path);
    return slice_is(resource, NUGET_VULNERABILITIES) ? nuget_serve_vulnerabilities(run, path)
                                                     : request_refuse_path(run);
}

/* A restore also reads the service index, the list of versions, and the data for its audit. */
static int warm(struct request_run *run, const struct lockfile_pin *pin)
{
    const int status = serve_file(run, pin->name, pin->version, PART_CODE);

    return status < 0 ? status : nuget_warm_vulnerabilities(run);
}

const struct ecosystem_handler nuget_handler = {
    .serve = serve, .warm = warm, .examine = nuget_examine};
