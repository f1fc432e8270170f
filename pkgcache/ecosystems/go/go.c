/*
 * Go module proxies, and the checksum database behind them. Each file is checked against the hash
 * that the database gives. The guest's Go checks the database's signature.
 *
 * Go finds a package's module by trying each shorter path, and expects a 404 for the paths that are
 * not modules. So a denied name is refused only after the registry is known to have that module.
 */
#include "lib/base/file.h"
#include "lib/package/ecosystems/go/sum_database.h"
#include "pkgcache/ecosystems/go/module.h"
#include "pkgcache/request/handler.h"

#define TEXT "text/plain; charset=utf-8"
#define LOOKUP_MAX (64 * KIB)

static const struct index_format list_format = {"go-list", .catalogue = go_catalogue_list},
                                 info_format = {"go-info", .catalogue = go_catalogue_info};

struct module {
    struct package_name name, escaped;
};

static int choose_module(struct wanted *wanted, struct slice escaped, struct module *module)
{
    if (!go_unescape(escaped, &module->name) || !TEXT_COPY(module->escaped.text, escaped))
        return request_refuse_path(wanted);
    return request_choose_registry(wanted, slice_of(module->name.text));
}

/* When offline, an uncached path gets a 404, because Go may only be probing for the module. */
static int open_index(const struct wanted *wanted, const struct module *module, const char *file,
                      enum freshness freshness, struct index *index)
{
    const bool is_probe = freshness == FRESH_ENOUGH && request_demands(wanted)->offline;

    index->name = slice_of(module->name.text);
    index->location = request_locate(wanted, "%s/%s", module->escaped.text, file);
    index->files = request_locate(wanted, "%s/@v/", module->escaped.text);
    return is_probe && !store_find(wanted->store, index->location.key)
               ? request_refuse(wanted, REASON_NOT_IN_REGISTRY,
                                reason_describe(REASON_OFFLINE)->meaning)
               : index_open(index, wanted, freshness);
}

static bool is_exact(struct slice version)
{
    struct slice rest = version;

    return slice_strip_prefix(&rest, "v") && take_digits(&rest).size > 0 &&
           slice_strip_prefix(&rest, ".") && take_digits(&rest).size > 0 &&
           slice_strip_prefix(&rest, ".") && package_version_is_valid(version);
}

/* Opens the .info for `query`: a version, a branch or a commit. An empty query means the latest. */
static int open_info(const struct wanted *wanted, const struct module *module, struct slice query,
                     struct index *index, struct item *item)
{
    char file[PACKAGE_PATH_MAX] = "@latest";

    if (query.size > 0)
        TEXT_FORMAT(file, "@v/%.*s.info", SLICE_ARGS(query));
    index->format = &info_format;

    int status =
        open_index(wanted, module, file, is_exact(query) ? FRESH_AS_SEEN : FRESH_ENOUGH, index);
    struct slice records = keyed_records(index->mapping);
    if (status == 0 && !catalog_next(&records, item))
        return request_refuse(wanted, REASON_CACHE_FAILED, "a catalog is spoilt");
    return status;
}

static int serve_info(const struct wanted *wanted, const struct module *module, struct slice query)
{
    CLEANUP(index_close) struct index index = {0};
    struct item item;
    int status = open_info(wanted, module, query, &index, &item);

    if (status == 0)
        status = request_admit(wanted, &item.package);
    return status < 0 ? status
                      : request_serve_object(wanted, &index.document.object, "application/json");
}

static int serve_list(const struct wanted *wanted, const struct module *module)
{
    static const struct view_format lines = {"go-lines", TEXT, go_render_list};
    CLEANUP(index_close) struct index index = {.format = &list_format};
    int status = open_index(wanted, module, "@v/list", FRESH_ENOUGH, &index);

    if (status == 0 && keyed_count(index.mapping) > 0)
        status = request_admit_name(wanted, index.name);
    return status < 0 ? status : request_serve_view(wanted, &index, &lines);
}

/*
 * Locates `path` in a checksum database. Fails with -ENOENT if the registry has no such database.
 */
static int locate_in_database(const struct wanted *wanted, struct slice database, struct slice path,
                              struct location *location)
{
    const struct registry_root *own = &wanted->registry->sum_database;
    struct document supported;

    if (own->url[0]) {
        *location = request_locate_below(wanted, own->url, path);
        return 0;
    }
    *location = request_locate(wanted, "sumdb/%.*s/supported", SLICE_ARGS(database));

    int status = request_need_document(wanted, location, NULL, FRESH_AS_SEEN, &supported);
    *location = request_locate(wanted, "sumdb/%.*s/%.*s", SLICE_ARGS(database), SLICE_ARGS(path));
    return status;
}

/*
 * Adds the checksum database's hash to the package. A module that the database does not know, such
 * as a private one, is trusted on first use.
 */
static int look_up(const struct wanted *wanted, const struct module *module, struct slice version,
                   struct package *package)
{
    CLEANUP(file_unmap) struct slice text = {0};
    char path[PACKAGE_PATH_MAX];
    struct location location;
    struct document document;

    TEXT_FORMAT(path, "lookup/%s@%.*s", module->escaped.text, SLICE_ARGS(version));

    int status = locate_in_database(wanted, SLICE(GO_SUM_DATABASE), slice_of(path), &location);
    if (status == 0)
        status = request_need_document(wanted, &location, NULL, FRESH_AS_SEEN, &document);
    if (status < 0 || (status = request_map(wanted, &document.object, &text)) < 0)
        return status == -ENOENT ? 0 : status;
    TEXT_FORMAT(path, "%s %.*s%s ", module->name.text, SLICE_ARGS(package->version),
                package->part == PART_CODE ? "" : LOCKFILE_DESCRIPTION_SUFFIX);
    for (struct slice rest = slice_head(text, LOOKUP_MAX), line; slice_next(&rest, '\n', &line);)
        if (slice_strip_prefix(&line, path) && checksums_add_named(&package->checksums, line))
            return 0;
    return request_refuse(wanted, REASON_REGISTRY_UNAVAILABLE,
                          "the checksum database gives no hash");
}

/*
 * A zip's location ends in the bare version, so that an offline view can match it to its catalog
 * item.
 */
static int serve_file(const struct wanted *wanted, const struct module *module,
                      struct slice version, bool is_zip)
{
    CLEANUP(index_close) struct index index = {0};
    struct artifact artifact = {.measure = is_zip ? go_measure_zip : go_measure_mod};
    const struct location source = request_locate(wanted, "%s/@v/%.*s.%s", module->escaped.text,
                                                  SLICE_ARGS(version), is_zip ? "zip" : "mod");
    struct package_name plain;
    struct item item;

    if (!go_unescape(version, &plain) || !is_exact(slice_of(plain.text)))
        return request_refuse_path(wanted);
    request_name_version(wanted, slice_of(module->name.text), slice_of(plain.text));
    artifact.place =
        is_zip ? request_locate(wanted, "%s/@v/%s", module->escaped.text, plain.text) : source;
    TEXT_COPY(artifact.url, slice_of(location_url(&source)));

    int status = request_serve_stored(wanted, &artifact.place, true);
    if (status != -ENOENT)
        return status;
    if ((status = open_info(wanted, module, version, &index, &item)) == 0) {
        artifact.package = item.package;
        artifact.package.part = is_zip ? PART_CODE : PART_DESCRIPTION;
        status = slice_is(item.key, plain.text)
                     ? look_up(wanted, module, version, &artifact.package)
                     : request_refuse(wanted, REASON_NOT_IN_REGISTRY, NULL);
    }
    if (status == -EIO && store_find(wanted->store, artifact.place.key))
        return request_serve_stored(wanted, &artifact.place, false);
    return status < 0 ? status : request_serve_artifact(wanted, &artifact);
}

static bool is_tile(struct slice path)
{
    return slice_strip_prefix(&path, "tile/") && path.size < 64 &&
           strspn(path.data, "0123456789/x.p") >= path.size;
}

static int relay_database(struct wanted *wanted, struct slice path)
{
    struct slice database = {0}, module, version;
    struct location location;
    struct name host;
    int status = 0;

    slice_next(&path, '/', &database);
    module = path;
    if (slice_strip_prefix(&module, "lookup/") && slice_cut_last(module, '@', &module, &version) &&
        slice_is_alphanumeric_or(version, ".+-!"))
        status = choose_module(wanted, module, &(struct module){0});
    else if (!is_tile(path) && !slice_is(path, "supported") && !slice_is(path, "latest"))
        status = request_refuse_path(wanted);
    if (status == 0)
        status = name_parse(database, &host) == 0
                     ? locate_in_database(wanted, database, path, &location)
                     : request_refuse_path(wanted);
    if (status < 0)
        return status;
    return slice_is(path, "supported")
               ? request_serve_text(wanted, SLICE(""), TEXT)
               : request_serve_document(wanted, &location,
                                        slice_is(path, "latest") ? FRESH_ENOUGH : FRESH_AS_SEEN,
                                        TEXT);
}

static int serve(struct wanted *wanted)
{
    struct slice directory = wanted->path, file = path_base(wanted->path);
    struct module module;

    if (slice_strip_prefix(&directory, "sumdb/"))
        return relay_database(wanted, directory);
    directory = path_directory(wanted->path);
    if (!slice_strip_suffix(&directory, slice_is(file, "@latest") ? "/" : "/@v/") ||
        slice_contains(directory, "@"))
        return request_refuse_path(wanted);

    int status = choose_module(wanted, directory, &module);
    if (status < 0)
        return status;
    if (slice_is(file, "list"))
        return serve_list(wanted, &module);
    if (slice_strip_suffix(&file, "@latest") || slice_strip_suffix(&file, ".info"))
        return serve_info(wanted, &module, file);

    const bool is_zip = slice_strip_suffix(&file, ".zip");
    return is_zip || slice_strip_suffix(&file, ".mod") ? serve_file(wanted, &module, file, is_zip)
                                                       : request_refuse_path(wanted);
}

static int warm(struct wanted *wanted, const struct pin *pin)
{
    struct package_name version;
    struct module module;

    TEXT_COPY(module.name.text, pin->name);
    return go_escape(pin->name, &module.escaped) && go_escape(pin->version, &version) &&
                   package_path_is_valid(pin->name)
               ? serve_file(wanted, &module, slice_of(version.text), pin->part == PART_CODE)
               : request_refuse_path(wanted);
}

const struct ecosystem_calls go_handler = {.serve = serve, .warm = warm};
