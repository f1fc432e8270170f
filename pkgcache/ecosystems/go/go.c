/*
 * Go module proxies, and the checksum database behind them. Each file is checked against the hash
 * that the database gives. The guest's Go checks the database's signature.
 *
 * Go finds a package's module by trying each shorter path, and expects a 404 for the paths that are
 * not modules. So a denied name is refused only after the registry is known to have that module.
 */
#include "lib/package/ecosystems/go/escape.h"
#include "pkgcache/ecosystems/go/age.h"
#include "pkgcache/ecosystems/go/database.h"
#include "pkgcache/ecosystems/go/hash.h"
#include "pkgcache/ecosystems/go/license.h"
#include "pkgcache/ecosystems/go/module.h"

#define TEXT "text/plain; charset=utf-8"

static const struct index_format list_format = {"go-list", .build_catalog = go_build_list_catalog},
                                 info_format = {"go-info", .build_catalog = go_build_info_catalog};

struct go_module {
    struct package_name name, escaped;
};

static int choose_module(struct request_run *run, struct slice escaped, struct go_module *module)
{
    if (!go_unescape(escaped, &module->name) || !TEXT_COPY(module->escaped.text, escaped))
        return request_refuse_path(run);
    return request_choose_registry(run, slice_of(module->name.text));
}

/* When offline, an uncached path gets a 404, because Go may only be probing for the module. */
static int open_index(const struct request_run *run, const struct go_module *module,
                      const char *file, enum document_freshness freshness,
                      struct package_index *index)
{
    const bool is_probe = freshness == FRESHNESS_UNEXPIRED && request_limits(run)->offline;

    index->name = slice_of(module->name.text);
    index->location = request_locate(run, "%s/%s", module->escaped.text, file);
    index->files = request_locate(run, "%s/@v/", module->escaped.text);
    return is_probe && !store_find(run->store, index->location.key)
               ? request_refuse(run, REASON_NOT_IN_REGISTRY,
                                reason_describe(REASON_OFFLINE)->meaning)
               : index_open(index, run, freshness);
}

static bool is_exact(struct slice version)
{
    struct slice rest = version;

    return slice_strip_prefix(&rest, "v") && take_digits(&rest).size > 0 &&
           slice_strip_prefix(&rest, ".") && take_digits(&rest).size > 0 &&
           slice_strip_prefix(&rest, ".") && package_version_is_valid(version);
}

/*
 * Opens the .info for `query`, and dates its version. The query is a version, a branch or a commit,
 * or empty for the latest.
 */
static int open_info(const struct request_run *run, const struct go_module *module,
                     struct slice query, struct package_index *index, struct catalog_item *item)
{
    char file[PACKAGE_PATH_MAX] = "@latest";
    struct go_version files;

    if (query.size > 0)
        TEXT_FORMAT(file, "@v/%.*s.info", SLICE_ARGS(query));
    index->format = &info_format;

    int status = open_index(run, module, file,
                            is_exact(query) ? FRESHNESS_PINNED : FRESHNESS_UNEXPIRED, index);
    struct slice records = keyed_records(index->mapping);
    if (status < 0)
        return status;
    if (!catalog_next(&records, item) ||
        !go_version_locate(&files, run, module->escaped.text, item->key))
        return request_refuse(run, REASON_CACHE_FAILED, "a catalog is spoilt");
    return go_find_date(run, &files, item);
}

static int serve_info(const struct request_run *run, const struct go_module *module,
                      struct slice query)
{
    CLEANUP(index_close) struct package_index index = {0};
    struct catalog_item item;
    int status = open_info(run, module, query, &index, &item);

    if (status == 0)
        status = request_admit(run, &item.package);
    return status < 0 ? status
                      : request_serve_object(run, &index.document.object, "application/json");
}

static int date_version(const struct request_run *run, const void *module, struct package *package)
{
    CLEANUP(index_close) struct package_index index = {0};
    struct package_name version;
    struct catalog_item item;

    if (!go_escape(package->version, &version))
        return request_refuse_path(run);

    const int status = open_info(run, module, slice_of(version.text), &index, &item);
    if (status < 0)
        return status;
    package->published_us = item.package.published_us;
    package->first_seen_us = item.package.first_seen_us;
    return 0;
}

static int serve_list(const struct request_run *run, const struct go_module *module)
{
    static const struct view_format lines = {"go-lines", TEXT, go_render_list};
    CLEANUP(index_close) struct package_index index = {.format = &list_format};
    struct store_object view;
    int status = open_index(run, module, "@v/list", FRESHNESS_UNEXPIRED, &index);

    if (status == 0 && keyed_count(index.mapping) > 0)
        status = request_admit_name(run, index.name);
    if (status == 0)
        status = request_need_dated_view(run, &index, &lines, date_version, module, &view);
    return status < 0 ? status : request_serve_object(run, &view, lines.type);
}

/*
 * Adds the checksum database's hash to the package. A module that the database does not know, such
 * as a private one, is trusted on first use.
 */
static int look_up(const struct request_run *run, const struct go_version *files,
                   struct package *package)
{
    CLEANUP(go_record_close) struct go_record record = {0};
    const int status = go_record_open(&record, run, files->name, slice_of(files->version.text));

    if (status < 0)
        return status == -ENOENT ? 0 : status;
    return go_record_add_hash(&record, package)
               ? 0
               : request_refuse(run, REASON_REGISTRY_UNAVAILABLE,
                                "the checksum database gives no hash");
}

static int serve_file(const struct request_run *run, const struct go_module *module,
                      struct slice version, bool is_zip)
{
    CLEANUP(index_close) struct package_index index = {0};
    struct package_artifact artifact = {.add_digest = is_zip ? go_digest_zip : go_digest_mod};
    struct package_name plain;
    struct go_version files;
    struct catalog_item item;

    if (!go_unescape(version, &plain) || !is_exact(slice_of(plain.text)) ||
        !go_version_locate(&files, run, module->escaped.text, slice_of(plain.text)))
        return request_refuse_path(run);
    request_name_version(run, slice_of(module->name.text), slice_of(plain.text));
    artifact.location = is_zip ? files.stored_zip : files.mod;
    TEXT_COPY(artifact.url, slice_of(location_url(is_zip ? &files.zip : &files.mod)));

    int status = go_stored_date_suffices(run, &artifact.location)
                     ? request_serve_stored(run, &artifact.location, true)
                     : -ENOENT;
    if (status != -ENOENT)
        return status;
    if ((status = open_info(run, module, version, &index, &item)) == 0) {
        artifact.package = item.package;
        artifact.package.part = is_zip ? PART_CODE : PART_DESCRIPTION;
        status = slice_is(item.key, plain.text) ? look_up(run, &files, &artifact.package)
                                                : request_refuse(run, REASON_NOT_IN_REGISTRY, NULL);
    }
    if (status == -EIO && store_find(run->store, artifact.location.key))
        return request_serve_stored(run, &artifact.location, false);
    return status < 0 ? status : request_serve_artifact(run, &artifact);
}

static bool is_tile(struct slice path)
{
    return slice_strip_prefix(&path, "tile/") && path.size < 64 &&
           strspn(path.data, "0123456789/x.p") >= path.size;
}

static int relay_database(struct request_run *run, struct slice path)
{
    struct slice database = {0}, module, version;
    struct cache_location location;
    struct hostname host;
    int status = 0;

    slice_next(&path, '/', &database);
    module = path;
    if (slice_strip_prefix(&module, "lookup/") && slice_cut_last(module, '@', &module, &version) &&
        slice_is_alphanumeric_or(version, ".+-!"))
        status = choose_module(run, module, &(struct go_module){0});
    else if (!is_tile(path) && !slice_is(path, "supported") && !slice_is(path, "latest"))
        status = request_refuse_path(run);
    if (status == 0)
        status = hostname_parse(database, &host) == 0
                     ? go_locate_in_database(run, database, path, &location)
                     : request_refuse_path(run);
    if (status < 0)
        return status;
    if (slice_is(path, "supported"))
        return request_serve_text(run, SLICE(""), TEXT);
    return request_serve_document(
        run, &location, slice_is(path, "latest") ? FRESHNESS_UNEXPIRED : FRESHNESS_PINNED, TEXT);
}

static int serve(struct request_run *run)
{
    struct slice directory = run->path, file = path_base(run->path);
    struct go_module module;

    if (slice_strip_prefix(&directory, "sumdb/"))
        return relay_database(run, directory);
    directory = path_directory(run->path);
    if (!slice_strip_suffix(&directory, slice_is(file, "@latest") ? "/" : "/@v/") ||
        slice_contains(directory, "@"))
        return request_refuse_path(run);

    int status = choose_module(run, directory, &module);
    if (status < 0)
        return status;
    if (slice_is(file, "list"))
        return serve_list(run, &module);
    if (slice_strip_suffix(&file, "@latest") || slice_strip_suffix(&file, ".info"))
        return serve_info(run, &module, file);

    const bool is_zip = slice_strip_suffix(&file, ".zip");
    return is_zip || slice_strip_suffix(&file, ".mod") ? serve_file(run, &module, file, is_zip)
                                                       : request_refuse_path(run);
}

static int warm(struct request_run *run, const struct lockfile_pin *pin)
{
    struct package_name version;
    struct go_module module;

    TEXT_COPY(module.name.text, pin->name);
    return go_escape(pin->name, &module.escaped) && go_escape(pin->version, &version) &&
                   package_path_is_valid(pin->name)
               ? serve_file(run, &module, slice_of(version.text), pin->part == PART_CODE)
               : request_refuse_path(run);
}

const struct ecosystem_handler go_handler = {.serve = serve, .warm = warm, .examine = go_examine};
