/*
 * Cargo's sparse registries. The config.json that guests get points downloads and searches at the
 * index's own host, so a policy need not allow the other hosts that the real config.json may name.
 */
#include "pkgcache/ecosystems/cargo/cargo.h"

#include "lib/base/clock.h"
#include "lib/formats/json.h"
#include "pkgcache/ecosystems/cargo/crate.h"
#include "pkgcache/request/handler.h"

#define LINE_SIZE_MAX (2 * MIB)
#define SEARCH_PATH "api/v1/crates"

static json_t *parse_line(struct slice line)
{
    return line.size > 0 && line.size <= LINE_SIZE_MAX ? json_parse_as(line, 0, NULL) : NULL;
}

int cargo_build_catalog(struct transform *transform, struct error *error)
{
    bool is_index = slice_trim(transform->source.bytes).size == 0;

    for (struct slice rest = transform->source.bytes, line; slice_next(&rest, '\n', &line);) {
        CLEANUP(json_release) json_t *entry = parse_line(line);
        const struct slice version = slice_of(json_text(entry, "vers"));
        struct catalog_item item = {
            version, .package = {.name = slice_of(json_text(entry, "name")), .version = version}};
        is_index |= version.size > 0;
        ignore_result(
            timestamp_parse(slice_of(json_text(entry, "pubtime")), &item.package.published_us));
        if (slice_is_nocase(item.package.name, transform->name) &&
            checksums_add(&item.package.checksums, CHECKSUM_SHA256,
                          slice_of(json_text(entry, "cksum"))))
            catalog_add(transform, &item, false);
        source_advance(&transform->source, rest);
    }
    return catalog_finish(transform,
                          is_index ? 0 : FAIL(error, -EBADMSG, "the index is not a crate's"));
}

int cargo_render(struct index_view *view, struct error *error)
{
    struct transform *transform = &view->transform;
    struct catalog_item item;

    (void)error;
    for (struct slice rest = transform->source.bytes, line;
         sink_drain(&transform->out) && slice_next(&rest, '\n', &line);) {
        CLEANUP(json_release) json_t *entry = parse_line(line);
        if (view_shows_key(view, slice_of(json_text(entry, "vers")), &item))
            buffer_format(&transform->out.text, "%.*s\n", SLICE_ARGS(line));
        source_advance(&transform->source, rest);
    }
    return 0;
}

static const struct index_format format = {"cargo", cargo_build_catalog, {.may_compress = true}};

static struct package_name lowered(struct slice name)
{
    struct package_name lower;

    TEXT_COPY(lower.text, name);
    for (char *c = lower.text; *c; c++)
        *c = ascii_lower(*c);
    return lower;
}

/* Returns the directory that holds a crate's index file. */
static struct package_name prefix_of(struct slice name)
{
    struct package_name prefix;

    if (name.size < 3)
        TEXT_FORMAT(prefix.text, "%zu", name.size);
    else if (name.size == 3)
        TEXT_FORMAT(prefix.text, "3/%c", name.data[0]);
    else
        TEXT_FORMAT(prefix.text, "%.2s/%.2s", name.data, name.data + 2);
    return prefix;
}

static int find_index(struct request_run *run, const struct package_name *name,
                      struct package_index *index)
{
    int status = request_choose_registry(run, slice_of(name->text));

    index->format = &format;
    index->name = slice_of(name->text);
    index->location = request_locate(run, "%s/%s", prefix_of(index->name).text, name->text);
    index->files = request_locate(run, "crates/%s/", name->text);
    return status < 0 ? status : request_admit_name(run, index->name);
}

static void expand(struct slice template, const struct package *package, struct buffer *url)
{
    const struct package_name prefix = prefix_of(package->name),
                              lower = lowered(slice_of(prefix.text));
    const struct checksum_text hash = checksums_hex(&package->checksums, CHECKSUM_SHA256);
    const struct {
        const char *marker;
        struct slice text;
    } markers[] = {{"{crate}", package->name},
                   {"{version}", package->version},
                   {"{prefix}", slice_of(prefix.text)},
                   {"{lowerprefix}", slice_of(lower.text)},
                   {"{sha256-checksum}", slice_of(hash.text)}};
    const bool has_markers = slice_contains(template, "{");

    while (template.size > 0) {
        size_t i = 0;
        while (i < ARRAY_SIZE(markers) && !slice_strip_prefix(&template, markers[i].marker))
            i++;
        buffer_add(url, i < ARRAY_SIZE(markers) ? markers[i].text : slice_head(template, 1));
        template = slice_skip(template, i == ARRAY_SIZE(markers));
    }
    if (!has_markers)
        buffer_format(url, "/%.*s/%.*s/download", SLICE_ARGS(package->name),
                      SLICE_ARGS(package->version));
}

static int complete(const struct request_run *run, const struct package_index *index,
                    const struct catalog_item *item, struct package_artifact *artifact)
{
    const struct cache_location location = request_locate(run, "config.json");
    const bool is_stored = store_find(run->store, artifact->location.key) != NULL;
    CLEANUP(json_release) json_t *config = NULL;
    struct buffer url = BUFFER_IN(artifact->url);
    const int status = request_need_json(
        run, &location, is_stored ? FRESHNESS_STORED_ONLY : FRESHNESS_UNEXPIRED, &config);

    (void)index;
    if (status < 0 && !is_stored)
        return status;
    expand(slice_of(json_text(config, "dl")), &item->package, &url);
    return buffer_text(&url) ? 0 : request_refuse(run, REASON_REGISTRY_UNAVAILABLE, "a bad URL");
}

static int serve_crate(struct request_run *run, struct slice name, struct slice version)
{
    const struct package_name lower = lowered(name);
    CLEANUP(index_close) struct package_index index = {0};

    request_name_version(run, name, version);

    int status = find_index(run, &lower, &index);
    return status < 0 ? status : request_serve_listed(run, &index, version, "", complete);
}

/* .../NAME/VERSION/download, or .../NAME/NAME-VERSION.crate */
static bool read_download(struct slice path, struct slice *name, struct slice *version)
{
    const bool is_file = slice_strip_suffix(&path, ".crate");

    if ((!is_file && !slice_strip_suffix(&path, "/download")) ||
        !slice_cut_last(path, '/', &path, version))
        return false;
    *name = path_base(path);
    *version = slice_skip(*version, is_file ? name->size + 1 : 0);
    return package_version_is_valid(*version) && slice_contains(*version, ".");
}

static int serve_search(const struct request_run *run)
{
    const struct cache_location location = request_locate(run, "config.json");
    CLEANUP(json_release) json_t *config = NULL;
    struct registry_root api;
    const int status = request_need_json(run, &location, FRESHNESS_UNEXPIRED, &config);

    if (status < 0)
        return status;
    if (registry_root_parse(slice_of(json_text(config, "api")), &api, &(struct error){0}) < 0)
        return request_refuse(run, REASON_NOT_IN_REGISTRY,
                              "its config.json names no API to search");
    return request_serve_search(run, request_locate_below(run, api.url, SLICE(SEARCH_PATH)),
                                "q per_page");
}

static int serve(struct request_run *run)
{
    static const struct view_format lines = {"cargo-lines", "text/plain", cargo_render};
    const struct package_name lower = lowered(path_base(run->path));
    CLEANUP(index_close) struct package_index index = {0};
    struct slice name, version;
    char text[2 * URL_MAX + 32];

    if (slice_is(run->path, "config.json")) {
        TEXT_FORMAT(text, "{\"dl\":\"%s/crates\",\"api\":\"%s\"}\n", run->base, run->base);
        return request_serve_text(run, slice_of(text), "application/json");
    }
    if (slice_is(run->path, SEARCH_PATH))
        return serve_search(run);
    if (read_download(run->path, &name, &version))
        return serve_crate(run, name, version);
    TEXT_FORMAT(text, "%s/%s", prefix_of(slice_of(lower.text)).text, lower.text);
    if (!slice_is_nocase(run->path, text))
        return request_refuse_path(run);

    int status = find_index(run, &lower, &index);
    return status < 0 ? status : request_serve_view(run, &index, &lines);
}

static int warm(struct request_run *run, const struct lockfile_pin *pin)
{
    return serve_crate(run, pin->name, pin->version);
}

const struct ecosystem_handler cargo_handler = {
    .serve = serve, .warm = warm, .examine = cargo_examine};
