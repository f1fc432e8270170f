/*
 * npm registries: NAME, NAME/VERSION, tarballs, and the services below "-/". The full packument is
 * always fetched and served, because the abbreviated one has no publication times.
 */
#include "pkgcache/ecosystems/npm/audit.h"
#include "pkgcache/ecosystems/npm/manifest.h"
#include "pkgcache/ecosystems/npm/packument.h"
#include "pkgcache/ecosystems/npm/paths.h"
#include "pkgcache/request/handler.h"

#define JSON "application/json"
#define TARBALL_LINK "tarball"

static const struct index_format format = {"npm", npm_build_catalog, {JSON, .may_compress = true}};

/* With `admits_name`, a package that no version of could pass is refused before any fetch. */
static int find_index(struct request_run *run, struct slice name, bool admits_name,
                      struct package_index *index)
{
    const struct slice short_name = npm_short_name(name);
    int status = npm_is_name(name) && package_path_is_valid(name)
                     ? request_choose_registry(run, name)
                     : request_refuse_path(run);

    if (status == 0 && admits_name)
        status = request_admit_name(run, name);
    if (status < 0)
        return status;
    index->format = &format;
    index->name = name;
    index->files = request_locate(run, "%.*s/-/", SLICE_ARGS(name));
    TEXT_FORMAT(index->location.key, "%s %s/%.*s%s%.*s", run->registry->name, run->root->url,
                (int)(name.size - MIN(name.size, short_name.size + 1)), name.data,
                name.size > short_name.size ? "%2f" : "", SLICE_ARGS(short_name));
    return 0;
}

/* A publisher writes the packument's licence apart from the tarball's, so it can only refuse. */
static int complete(const struct request_run *run, const struct package_index *index,
                    const struct catalog_item *item, struct package_artifact *artifact)
{
    (void)index;
    artifact->more_kinds = CHECKSUM_BIT(SHA1) | CHECKSUM_BIT(SHA512);
    artifact->package.license = SLICE("");
    TEXT_COPY(artifact->url, item->url);
    return request_limits(run)->needs_license ? request_admit(run, &item->package) : 0;
}

/* Whether the item's URL ends in `stem`, its version and ".tgz". */
static bool has_usual_url(const struct catalog_item *item, const char *stem)
{
    struct slice url = item->url;

    if (!slice_strip_suffix(&url, ".tgz") || url.size < item->key.size)
        return false;

    const size_t version_start = url.size - item->key.size;
    return slice_equal(slice_skip(url, version_start), item->key) &&
           slice_ends_with(slice_head(url, version_start), stem);
}

/* Remembers the versions of the tarballs whose URLs do not tell them. */
static void link_opaque_tarballs(const struct request_run *run, const struct package_index *index)
{
    char spec[PACKAGE_NAME_MAX + PACKAGE_VERSION_MAX], stem[2 * PACKAGE_NAME_MAX + 8];
    struct npm_tarball_path path;
    struct catalog_item item;

    /* This runs for each request of a packument, so the usual URLs are skipped without parsing. */
    TEXT_FORMAT(stem, "/%.*s/-/%.*s-", SLICE_ARGS(index->name),
                SLICE_ARGS(npm_short_name(index->name)));
    for (struct slice rest = keyed_records(index->mapping); catalog_next(&rest, &item);) {
        if (has_usual_url(&item, stem) ||
            npm_classify_tarball_url(run->registry, item.url, index->name, item.key, &path) !=
                TARBALL_URL_OPAQUE)
            continue;
        TEXT_FORMAT(spec, "%.*s@%.*s", SLICE_ARGS(index->name), SLICE_ARGS(item.key));
        request_add_link(
            run, &(struct cache_link){SLICE(""), slice_of(path.text), TARBALL_LINK, slice_of(spec)},
            &index->document.object);
    }
}

static bool find_opaque_tarball(const struct request_run *run, struct npm_tarball *tarball)
{
    char storage[KIB];
    struct buffer specs = BUFFER_IN(storage);
    struct slice spec, name, version;

    if (npm_may_be_opaque_tarball(run->path))
        request_list_links(run, &(struct cache_link){SLICE(""), run->path, .kind = TARBALL_LINK},
                           &specs);
    return slice_cut(buffer_slice(&specs), ' ', &spec, NULL) &&
           slice_cut_last(spec, '@', &name, &version) && TEXT_COPY(tarball->name, name) &&
           TEXT_COPY(tarball->version, version);
}

static int serve_tarball(struct request_run *run, struct slice name, struct slice version)
{
    CLEANUP(index_close) struct package_index index = {0};

    request_name_version(run, name, version);

    const int status = find_index(run, name, true, &index);
    return status < 0 ? status : request_serve_listed(run, &index, version, "", complete);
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

static int serve_tags(struct request_run *run, struct slice name)
{
    static const struct view_format tags = {"npm-tags", JSON, npm_render_tags};
    CLEANUP(index_close) struct package_index index = {0};
    const int status = find_index(run, name, true, &index);

    return status < 0 ? status : request_serve_view(run, &index, &tags);
}

/* `spec` is NAME@VERSION. The registry is asked only about a version that it lists. */
static int serve_attestations(struct request_run *run, struct slice spec)
{
    CLEANUP(index_close) struct package_index index = {0};
    struct slice name = {0}, version = {0};
    struct catalog_item item;

    slice_cut_last(spec, '@', &name, &version);

    int status = find_index(run, name, true, &index);
    if (status == 0)
        status = index_open(&index, run, FRESHNESS_UNEXPIRED);
    if (status < 0)
        return status;
    if (!catalog_find(index.mapping, version, &item))
        return request_refuse(run, REASON_NOT_IN_REGISTRY, NULL);
    if ((status = request_admit(run, &item.package)) < 0)
        return status;

    struct cache_location location = request_locate(run, "-/npm/v1/attestations/");
    location_append(&location, location_url(&index.location) + strlen(run->root->url) + 1,
                    SLICE(""));
    location_append(&location, "@", version);
    return request_serve_document(run, &location, FRESHNESS_UNEXPIRED, JSON);
}

static int serve_service(struct request_run *run, struct slice path)
{
    if (slice_is(path, "ping"))
        return request_serve_text(run, SLICE("{}"), JSON);
    if (slice_is(path, "v1/search"))
        return request_serve_search(run, request_locate(run, "-/v1/search"), "text size from");
    if (slice_is(path, "npm/v1/security/advisories/bulk"))
        return request_serve_audit(run, "npm-audit-bulk", npm_audit_bulk);
    if (slice_is_among(path, "npm/v1/security/audits npm/v1/security/audits/quick"))
        return request_serve_audit(run, "npm-audit-tree", npm_audit_tree);
    if (slice_is(path, "npm/v1/keys")) {
        const struct cache_location keys = request_locate(run, "-/npm/v1/keys");
        return request_serve_document(run, &keys, FRESHNESS_UNEXPIRED, JSON);
    }
    if (slice_strip_prefix(&path, "npm/v1/attestations/"))
        return serve_attestations(run, path);
    if (slice_strip_prefix(&path, "package/") && slice_strip_suffix(&path, "/dist-tags"))
        return serve_tags(run, path);
    return request_refuse_path(run);
}

static int serve(struct request_run *run)
{
    static const struct view_format packument = {"npm-packument", JSON, npm_render_packument};
    CLEANUP(index_close) struct package_index index = {0};
    struct slice rest = run->path;
    struct npm_tarball tarball;

    if (slice_strip_prefix(&rest, "-/"))
        return serve_service(run, rest);
    if (npm_parse_tarball_path(rest, &tarball) || find_opaque_tarball(run, &tarball))
        return serve_tarball(run, slice_of(tarball.name), slice_of(tarball.version));

    const struct slice name = npm_take_name(&rest);
    int status = slice_contains(rest, "/")
                     ? request_refuse(run, REASON_NOT_IN_REGISTRY,
                                      "no cached index has this URL; if a lockfile has, run "
                                      "'postern cache warm' on that")
                     : find_index(run, name, !run->hides_refusals, &index);
    if (status < 0)
        return status;
    status = rest.size > 0 ? serve_manifest(run, &index, rest)
                           : request_serve_view(run, &index, &packument);
    if (status == 0)
        link_opaque_tarballs(run, &index);
    return status;
}

static int warm(struct request_run *run, const struct lockfile_pin *pin)
{
    CLEANUP(index_close) struct package_index index = {0};
    int status = serve_tarball(run, pin->name, pin->version);

    if (status == 0)
        status = find_index(run, pin->name, true, &index);
    if (status == 0 && (status = index_open(&index, run, FRESHNESS_PINNED)) == 0)
        link_opaque_tarballs(run, &index);
    return status;
}

const struct ecosystem_handler npm_handler = {.serve = serve, .warm = warm, .examine = npm_examine};
