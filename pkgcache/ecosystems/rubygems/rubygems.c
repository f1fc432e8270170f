/*
 * RubyGems sources. The rules filter /info/NAME, from which both clients resolve. The lists of all
 * gems are served whole.
 *
 * Neither client shows why an index was refused: gem reports a missing gem, and Bundler a bad
 * token. Both show why a download was. So a refused gem keeps its index, and is refused when its
 * files are asked for.
 */
#include "lib/base/file.h"
#include "lib/package/ecosystems/rubygems/layout.h"
#include "pkgcache/ecosystems/rubygems/compact_index.h"
#include "pkgcache/ecosystems/rubygems/gem_file.h"
#include "pkgcache/request/handler.h"

#define TEXT "text/plain; charset=utf-8"
#define FULL_INDEXES "specs.4.8.gz latest_specs.4.8.gz prerelease_specs.4.8.gz"

/* One of the two files that each gem has. */
struct file_kind {
    const char *directory, *suffix;
    enum package_part part;
    const char *key_suffix; /* follows the release in the file's location in the store */
    artifact_completer *complete;
};

static artifact_completer complete_gem, complete_gemspec;

static const struct file_kind gem_file = {"gems/", ".gem", PART_CODE, "", complete_gem};
static const struct file_kind gemspec_file = {"quick/Marshal.4.8/", ".gemspec.rz", PART_DESCRIPTION,
                                              "/gemspec", complete_gemspec};

static const struct index_format format = {
    "rubygems", rubygems_build_catalog, {.may_compress = true}};

/* The lists of all gems */

static int need_list(const struct request_run *run, const char *name,
                     enum document_freshness freshness, struct store_object *list)
{
    const struct cache_location location = request_locate(run, "%s", name);
    struct stored_document document;
    const int status = request_need_document(run, &location, &format.options, freshness, &document);

    *list = document.object;
    return status;
}

/* Fails with -ENOENT only if the registry is known to have no compact index. */
static int probe_compact_index(const struct request_run *run)
{
    const struct cache_location location = request_locate(run, "versions");
    struct stored_document head;
    const int status = request_need_document(
        run, &location, &(struct fetch_options){.head_only = true}, FRESHNESS_UNEXPIRED, &head);

    return status == -EAGAIN || status == -ENOENT ? status : 0;
}

/* gem sends HEAD to the root or to /versions, and uses the compact index if that succeeds. */
static int serve_probe(const struct request_run *run)
{
    const int status = probe_compact_index(run);
    return status < 0 ? status : request_serve_text(run, SLICE(COMPACT_INDEX_EMPTY), TEXT);
}

/*
 * Bundler keeps using its copy of /info/NAME while that has the MD5 that /versions gives. The copy
 * may be from before the rules applied, so under rules no MD5 may match.
 */
static int serve_versions(const struct request_run *run)
{
    struct store_object list;
    int status = need_list(run, "versions", FRESHNESS_UNEXPIRED, &list);

    if (status == 0 && (request_limits(run)->has_rules || request_limits(run)->offline))
        status = request_derive(run, "rubygems-versions", rubygems_blank_checksums, &list,
                                SLICE(""), &list);
    return status < 0 ? status : request_serve_object(run, &list, TEXT);
}

static int serve_names(const struct request_run *run)
{
    struct store_object list;
    const int status = need_list(run, "names", FRESHNESS_UNEXPIRED, &list);

    return status < 0 ? status : request_serve_object(run, &list, TEXT);
}

/* Returns 1 if /versions has the name, 0 if it does not or cannot be read, or -EAGAIN. */
static int is_published(const struct request_run *run, struct slice name)
{
    CLEANUP(file_unmap) struct slice names = {0};
    struct store_object list;
    int status = need_list(run, "versions", FRESHNESS_PINNED, &list);

    if (status == 0)
        status =
            request_derive(run, "rubygems-names", rubygems_list_names, &list, SLICE(""), &list);
    if (status == 0)
        status = request_map(run, &list, &names);
    if (status < 0)
        return status == -EAGAIN ? status : 0;

    struct keyed_search search = keyed_search(names, name);
    return keyed_next_match(&search, &(struct slice){0});
}

/* One gem's index */

static int find_index(struct request_run *run, struct slice name, struct package_index *index)
{
    const int status = request_choose_registry(run, name);

    index->format = &format;
    index->name = name;
    index->location = request_locate(run, "info/%.*s", SLICE_ARGS(name));
    index->files = request_locate(run, "gems/%.*s/", SLICE_ARGS(name));
    return status;
}

static struct cache_location locate_file(const struct request_run *run,
                                         const struct file_kind *kind, struct slice name,
                                         struct slice release)
{
    return request_locate(run, "%s%.*s-%.*s%s", kind->directory, SLICE_ARGS(name),
                          SLICE_ARGS(release), kind->suffix);
}

static int permits_name(const struct request_run *run, struct slice name)
{
    return request_permits(run, &(struct package){ECOSYSTEM_RUBYGEMS, .name = name});
}

/* Dates a version by its first file. `context` is the open index. */
static int date_version(const struct request_run *run, const void *context, struct package *package)
{
    const struct package_index *index = context;
    struct catalog_item item;

    for (struct slice rest = keyed_records(index->mapping); catalog_next(&rest, &item);) {
        if (!slice_equal(item.package.version, package->version))
            continue;
        if ((package->published_us = item.package.published_us) > 0)
            return 0;

        const struct cache_location file = locate_file(run, &gem_file, index->name, item.key);
        return request_need_date(run, &file, package);
    }
    return 0;
}

static bool has_all_dates(const struct package_index *index)
{
    struct catalog_item item;

    for (struct slice rest = keyed_records(index->mapping); catalog_next(&rest, &item);)
        if (item.package.published_us == 0)
            return false;
    return true;
}

/* A refused name goes to the registry only if it is the registry's own text, and not a guest's. */
static int admit_refused_name(const struct request_run *run, struct slice name)
{
    const int published = is_published(run, name);
    return published == 0 ? request_admit_name(run, name) : MIN(published, 0);
}

static int serve_info(struct request_run *run, struct slice name)
{
    static const struct view_format lines = {"rubygems-info", TEXT, rubygems_render_info};
    CLEANUP(index_close) struct package_index index = {0};
    struct store_object view;
    int status = find_index(run, name, &index);
    const int permitted = status < 0 ? status : permits_name(run, name);

    status = permitted == 0 ? admit_refused_name(run, name) : MIN(permitted, 0);
    if (status < 0)
        return status;
    request_name_version(run, name, SLICE(""));
    status = index_open(&index, run, FRESHNESS_UNEXPIRED);
    /* Bundler also asks about gems that it will not install, and gives up if one is refused. */
    if (status == -EIO && request_limits(run)->offline && run->hides_refusals)
        return request_serve_text(run, SLICE(COMPACT_INDEX_EMPTY), TEXT);
    if (status < 0)
        return status;
    if (permitted && request_limits(run)->min_age_ms > 0 && !has_all_dates(&index))
        status = request_need_dated_view(run, &index, &lines, date_version, &index, &view);
    else
        status = request_need_view(run, &index, &lines, SLICE(""), SLICE(""), &view);
    return status < 0 ? status : request_serve_object(run, &view, TEXT);
}

/* Files */

static void name_gem(const struct request_run *run, const struct gem_full_name *gem)
{
    struct purl purl = purl_for(ECOSYSTEM_RUBYGEMS, gem->name, gem->version);

    purl_qualify(&purl, "platform", gem->platform);
    request_name_package(run, &purl);
}

static int complete(const struct request_run *run, const struct file_kind *kind,
                    const struct catalog_item *item, struct package_artifact *artifact)
{
    const struct cache_location file = locate_file(run, kind, item->package.name, item->key);
    struct gem_full_name gem = {.name = item->package.name};

    gem_parse_release(item->key, &gem);
    name_gem(run, &gem);
    artifact->package.part = kind->part;
    artifact->is_dated_by_header = item->package.published_us == 0;
    TEXT_COPY(artifact->url, slice_of(location_url(&file)));
    return 0;
}

static int complete_gem(const struct request_run *run, const struct package_index *index,
                        const struct catalog_item *item, struct package_artifact *artifact)
{
    (void)index;
    return complete(run, &gem_file, item, artifact);
}

static int complete_gemspec(const struct request_run *run, const struct package_index *index,
                            const struct catalog_item *item, struct package_artifact *artifact)
{
    (void)index;
    artifact->package.checksums.kinds = 0; /* they are the gem's */
    return complete(run, &gemspec_file, item, artifact);
}

static int serve_listed(struct request_run run, const struct file_kind *kind,
                        const struct gem_full_name *gem)
{
    CLEANUP(index_close) struct package_index index = {0};

    name_gem(&run, gem);

    int status = find_index(&run, gem->name, &index);
    if (status == 0)
        status = request_admit_name(&run, gem->name);
    return status < 0
               ? status
               : request_serve_listed(&run, &index, gem->release, kind->key_suffix, kind->complete);
}

/* Returns 1 if the rules allow the name and its index has the release, 0 if not, or -EAGAIN. */
static int is_listed(struct request_run run, const struct gem_full_name *gem)
{
    CLEANUP(index_close) struct package_index index = {0};
    struct catalog_item item;

    if (find_index(&run, gem->name, &index) < 0)
        return 0;

    int status = permits_name(&run, gem->name);
    if (status > 0 && (status = index_open(&index, &run, FRESHNESS_PINNED)) == 0)
        return catalog_find(index.mapping, gem->release, &item);
    return status == -EAGAIN ? status : 0;
}

/* Returns the position of the reading that an index confirms, else of a refused one, else 0. */
static int choose_reading(const struct request_run *run, const struct gem_full_name *readings,
                          int count)
{
    for (int i = 0; i < count && count > 1; i++) {
        const int listed = is_listed(*run, &readings[i]);
        if (listed != 0)
            return listed < 0 ? listed : i;
    }
    for (int i = 0; i < count && count > 1; i++) {
        const int permitted = permits_name(run, readings[i].name);
        if (permitted <= 0)
            return permitted < 0 ? permitted : i;
    }
    return 0;
}

/* For a registry with no compact index, where the file is trusted on first use. */
static int serve_unlisted(const struct request_run *run, const struct file_kind *kind,
                          const struct gem_full_name *gem)
{
    const struct cache_location file = locate_file(run, kind, gem->name, gem->release);
    const struct package package = {ECOSYSTEM_RUBYGEMS, kind->part, gem->name,
                                    .version = gem->version};

    return request_serve_unlisted(run, &file, location_url(&file), &package);
}

static int serve_gem(struct request_run run, const struct file_kind *kind,
                     const struct gem_full_name *gem)
{
    int status = serve_listed(run, kind, gem);

    if (status != -ENOENT)
        return status;
    if ((status = request_choose_registry(&run, gem->name)) < 0)
        return status;
    if ((status = probe_compact_index(&run)) == -ENOENT)
        return serve_unlisted(&run, kind, gem);
    return status < 0 ? status : request_refuse(&run, REASON_NOT_IN_REGISTRY, NULL);
}

static int serve_file(const struct request_run *run, const struct file_kind *kind)
{
    struct gem_full_name readings[GEM_READINGS_MAX];
    struct slice full_name = run->path;

    if (!slice_strip_prefix(&full_name, kind->directory) ||
        !slice_strip_suffix(&full_name, kind->suffix))
        return request_refuse_path(run);

    const int count = (int)gem_list_readings(full_name, readings);
    const int chosen = count > 0 ? choose_reading(run, readings, count) : request_refuse_path(run);
    return chosen < 0 ? chosen : serve_gem(*run, kind, &readings[chosen]);
}

static int serve(struct request_run *run)
{
    struct slice name = run->path;

    if (slice_is_among(run->path, FULL_INDEXES)) {
        const struct cache_location location = request_locate(run, "%.*s", SLICE_ARGS(run->path));
        return request_serve_document(run, &location, FRESHNESS_UNEXPIRED, "application/gzip");
    }
    if (slice_contains(run->path, "/") && !slice_strip_prefix(&name, "info/"))
        return serve_file(run, slice_ends_with(run->path, ".gem") ? &gem_file : &gemspec_file);

    /* Bundler takes an ETag for the body's MD5, and expects a range to extend its old copy. */
    request_set_etag(run, SLICE(""));
    if (name.size < run->path.size)
        return serve_info(run, name);
    if (slice_is(run->path, "versions"))
        return run->is_head ? serve_probe(run) : serve_versions(run);
    if (slice_is(run->path, "names"))
        return serve_names(run);
    return run->path.size == 0 ? serve_probe(run) : request_refuse_path(run);
}

/* Warming */

static bool runs_on_linux(struct slice platform)
{
    return platform.size == 0 || slice_contains(platform, "linux") ||
           slice_contains(platform, "java");
}

/* A pin with no hashes covers the files of all platforms. */
static bool is_pinned(const struct checksums *sums, const struct lockfile_pin *pin)
{
    for (struct slice rest = pin->checksums, word; slice_next_word(&rest, &word);) {
        struct checksums pinned = {0};
        if (checksums_add_named(&pinned, word) && !checksums_differ(&pinned, sums))
            return true;
    }
    return slice_trim(pin->checksums).size == 0;
}

static int warm(struct request_run *run, const struct lockfile_pin *pin)
{
    CLEANUP(index_close) struct package_index index = {0};
    enum reason failure = REASON_NOT_IN_REGISTRY;
    struct store_object versions;
    struct catalog_item item;
    int status = find_index(run, pin->name, &index);

    if (status == 0)
        status = need_list(run, "versions", FRESHNESS_UNEXPIRED, &versions);
    if (status == -ENOENT)
        return request_refuse(run, REASON_NOT_IN_REGISTRY, "the registry has no compact index");
    if (status == 0)
        status = index_open(&index, run, FRESHNESS_UNEXPIRED);
    for (struct slice rest = keyed_records(index.mapping);
         status == 0 && catalog_next(&rest, &item);) {
        struct gem_full_name gem = {.name = pin->name};
        if (!slice_equal(item.package.version, pin->version) || !gem_parse_release(item.key, &gem))
            continue;
        if (!is_pinned(&item.package.checksums, pin)) {
            failure = failure == REASON_NONE ? failure : REASON_HASH_NOT_PINNED;
            continue;
        }
        failure = REASON_NONE;
        if (runs_on_linux(gem.platform) && (status = serve_listed(*run, &gem_file, &gem)) == 0)
            status = serve_listed(*run, &gemspec_file, &gem);
    }
    return status < 0 || failure == REASON_NONE ? status : request_refuse(run, failure, NULL);
}

const struct ecosystem_handler rubygems_handler = {
    .serve = serve, .warm = warm, .examine = rubygems_examine};
