/*
 * npm registries: NAME, NAME/VERSION and NAME/-/FILE. The full packument is always fetched and
 * served, because the abbreviated one has no publication times.
 */
#include "pkgcache/ecosystems/npm/packument.h"
#include "pkgcache/request/handler.h"

#define JSON "application/json"

static const struct index_format format = {"npm", npm_build_catalog, {JSON, .may_compress = true}};

static struct slice take_name(struct slice *rest)
{
    const struct slice path = *rest;
    struct slice part = {0};

    slice_next(rest, '/', &part);
    if (slice_starts_with(part, "@") && !slice_next(rest, '/', &part))
        return SLICE("");
    return strchr("-._", path.data[0]) || slice_contains(part, "@")
               ? SLICE("")
               : slice_head(path, (size_t)(part.data - path.data) + part.size);
}

static void find_index(const struct request_run *run, struct slice name,
                       struct package_index *index)
{
    const struct slice short_name = npm_short_name(name);

    index->format = &format;
    index->name = name;
    index->files = request_locate(run, "%.*s/-/", SLICE_ARGS(name));
    TEXT_FORMAT(index->location.key, "%s %s/%.*s%s%.*s", run->registry->name, run->root->url,
                (int)(name.size - MIN(name.size, short_name.size + 1)), name.data,
                name.size > short_name.size ? "%2f" : "", SLICE_ARGS(short_name));
}

static int complete(const struct request_run *run, const struct package_index *index,
                    const struct catalog_item *item, struct package_artifact *artifact)
{
    (void)run, (void)index;
    artifact->more_kinds = CHECKSUM_BIT(SHA1) | CHECKSUM_BIT(SHA512);
    TEXT_COPY(artifact->url, item->url);
    return 0;
}

static int serve_tarball(struct request_run *run, struct slice name, struct slice version)
{
    CLEANUP(index_close) struct package_index index = {0};

    request_name_version(run, name, version);

    int status = request_choose_registry(run, name);
    if (status == 0)
        status = request_admit_name(run, name);
    if (status < 0)
        return status;
    find_index(run, name, &index);
    return request_serve_listed(run, &index, version, "", complete);
}

static int serve_manifest(const struct request_run *run, struct package_index *index,
                          struct slice asked)
{
    static const struct view_format manifest = {"npm-manifest", JSON, npm_render_manifest};
    struct store_object view;
    struct catalog_item item;
    int status = index_open(index, run, FRESHNESS_UNEXPIRED);
    bool is_found = catalog_find(index->mapping, asked, &item);

    if (status < 0)
        return status;
    for (struct slice rest = keyed_records(index->mapping);
         !is_found && catalog_next(&rest, &item);)
        is_found = npm_has_tag(&item, asked);
    if (!is_found)
        return request_refuse(run, REASON_NOT_IN_REGISTRY, NULL);
    if (!slice_is(asked, "latest")) {
        asked = item.key;
        status = request_admit(run, &item.package);
    }
    if (status == 0)
        status = request_need_view(run, index, &manifest, asked, SLICE(""), &view);
    return status < 0 ? status : request_serve_object(run, &view, JSON);
}

/* Returns the version in a file name of the form SHORT_NAME-VERSION.tgz, or an empty slice. */
static struct slice version_in(struct slice file, struct slice name)
{
    const struct slice start = npm_short_name(name);
    struct slice version = slice_skip(file, start.size);

    return slice_equal(slice_head(file, start.size), start) && slice_strip_prefix(&version, "-") &&
                   slice_strip_suffix(&version, ".tgz") && package_version_is_valid(version)
               ? version
               : SLICE("");
}

static int serve(struct request_run *run)
{
    static const struct view_format packument = {"npm-packument", JSON, npm_render_packument};
    CLEANUP(index_close) struct package_index index = {0};
    struct slice rest = run->path;
    const struct slice name = take_name(&rest), version = version_in(path_base(rest), name);

    if (name.size > 0 && slice_starts_with(rest, "-/") && version.size > 0)
        return serve_tarball(run, name, version);
    if (name.size == 0 || slice_contains(rest, "/"))
        return request_refuse_path(run);

    int status = request_choose_registry(run, name);
    if (status == 0 && !run->hides_refusals)
        status = request_admit_name(run, name);
    if (status < 0)
        return status;
    find_index(run, name, &index);
    return rest.size > 0 ? serve_manifest(run, &index, rest)
                         : request_serve_view(run, &index, &packument);
}

static int warm(struct request_run *run, const struct lockfile_pin *pin)
{
    struct slice rest = pin->name;

    return slice_equal(take_name(&rest), pin->name) && package_path_is_valid(pin->name)
               ? serve_tarball(run, pin->name, pin->version)
               : request_refuse_path(run);
}

const struct ecosystem_handler npm_handler = {.serve = serve, .warm = warm};
