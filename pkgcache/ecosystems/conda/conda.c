/*
 * conda channels: [CHANNEL/]SUBDIR/repodata.json, and the package files beside it. The index is
 * served only as repodata.json and repodata.json.zst, which every client falls back to.
 */
#include "pkgcache/ecosystems/conda/conda.h"

#include "pkgcache/ecosystems/conda/package.h"
#include "pkgcache/index/json_walk.h"
#include "pkgcache/request/handler.h"

#define REPODATA "repodata.json"

struct repodata_reader {
    struct transform *transform;
    bool is_repodata;
    char name[PACKAGE_NAME_MAX + 1], version[PACKAGE_VERSION_MAX + 1];
    struct package package;
    /* The last licence, as written and as an expression. Neighbours mostly have the same one. */
    char written_license[2 * LICENSE_TEXT_MAX], license[LICENSE_TEXT_MAX + 1];
};

static void read_license(struct repodata_reader *reader, struct slice text)
{
    text = slice_head(text, sizeof(reader->written_license) - 1);
    if (!slice_is(text, reader->written_license)) {
        struct buffer expression = BUFFER_IN(reader->license);
        TEXT_COPY(reader->written_license, text);
        license_append(&expression, "AND", text);
        if (!buffer_text(&expression))
            reader->license[0] = '\0';
    }
    reader->package.license = slice_of(reader->license);
}

static bool is_among_packages(const struct json_step *step)
{
    return step->depth > 0 &&
           (slice_is(step->keys[0], "packages") || slice_is(step->keys[0], "packages.conda"));
}

/* `timestamp` is ignored, because the package's builder sets it and could backdate it. */
static bool read_step(void *context, struct json_step *step)
{
    struct repodata_reader *reader = context;
    struct package *package = &reader->package;
    const struct slice key = step->keys[2];

    reader->is_repodata |= is_among_packages(step) || json_step_is_at(step, "info");
    if (!is_among_packages(step))
        return step->depth == 0;
    if (step->depth == 2 && step->kind == STEP_CLOSE) {
        package->name = slice_of(reader->name);
        package->version = slice_of(reader->version);
        if (package->checksums.kinds & CHECKSUM_BIT(SHA256))
            package->checksums.kinds = CHECKSUM_BIT(SHA256);
        if (!slice_contains(step->keys[1], "/"))
            catalog_add(reader->transform,
                        &(struct catalog_item){step->keys[1], .package = *package}, false);
        reader->name[0] = reader->version[0] = '\0';
        package->size = package->license.size = package->checksums.kinds = 0;
    } else if (step->depth == 3 && slice_is(key, "name")) {
        TEXT_COPY(reader->name, step->text);
    } else if (step->depth == 3 && slice_is(key, "version")) {
        TEXT_COPY(reader->version, step->text);
    } else if (step->depth == 3 && slice_is(key, "license")) {
        read_license(reader, step->text);
    } else if (step->depth == 3 && slice_is(key, "size")) {
        ignore_result(slice_to_number(step->text, 10, INT64_MAX, &package->size));
    } else if (step->depth == 3 && (slice_is(key, "sha256") || slice_is(key, "md5"))) {
        checksums_add(&package->checksums, slice_is(key, "md5") ? CHECKSUM_MD5 : CHECKSUM_SHA256,
                      step->text);
    }
    return step->depth < 3;
}

int conda_build_catalog(struct transform *transform, struct error *error)
{
    struct repodata_reader reader = {.transform = transform};
    int status =
        json_walk_run(&transform->source,
                      &(struct json_walk){read_step, &reader, .may_be_compressed = true}, error);

    /* An empty subdirectory's index may be just "{}". */
    if (status == 0 && !reader.is_repodata && transform->source.bytes.size > 64)
        status = FAIL(error, -EBADMSG, "the index is not repodata");
    return catalog_finish(transform, status);
}

/* Drops base_url, which would send clients to another host for the files. */
static bool write_step(void *view, struct json_step *step)
{
    struct catalog_item item;

    if (step->depth != 2 || step->kind == STEP_CLOSE)
        return true;
    return is_among_packages(step) ? view_shows_key(view, step->keys[1], &item)
                                   : !json_step_is_at(step, "info base_url");
}

int conda_render(struct index_view *view, struct error *error)
{
    return json_walk_run(&view->transform.source,
                         &(struct json_walk){write_step, view, true, &view->transform.out, 0},
                         error);
}

static int render_compressed(struct index_view *view, struct error *error)
{
    sink_compress(&view->transform.out);
    return conda_render(view, error);
}

struct conda_file_name {
    struct slice name, version, build, type;
};

/* NAME-VERSION-BUILD.TYPE */
static bool split_file_name(struct slice stem, struct conda_file_name *file)
{
    if (slice_strip_suffix(&stem, ".conda"))
        file->type = SLICE("conda");
    else if (slice_strip_suffix(&stem, ".tar.bz2"))
        file->type = SLICE("tar.bz2");
    else
        return false;
    return slice_cut_last(stem, '-', &stem, &file->build) &&
           slice_cut_last(stem, '-', &file->name, &file->version);
}

static void name_file(const struct request_run *run, const struct conda_file_name *file)
{
    struct purl purl = purl_for(ECOSYSTEM_CONDA, file->name, file->version);
    struct slice directory = path_directory(run->path), channel = {0};

    slice_strip_suffix(&directory, "/");
    if (!slice_cut_last(directory, '/', &channel, &directory))
        channel = path_base(registry_root_path(run->root));
    purl_qualify(&purl, "build", file->build);
    purl_qualify(&purl, "channel", channel);
    purl_qualify(&purl, "subdir", directory);
    purl_qualify(&purl, "type", file->type);
    request_name_package(run, &purl);
}

static int complete(const struct request_run *run, const struct package_index *index,
                    const struct catalog_item *item, struct package_artifact *artifact)
{
    struct conda_file_name file = {0};

    (void)index;
    split_file_name(item->key, &file);
    file.name = item->package.name;
    file.version = item->package.version;
    name_file(run, &file);
    TEXT_COPY(artifact->url, slice_of(location_url(&artifact->location)));
    return 0;
}

/* A channel drops a package from its index but keeps the file, so that lockfiles still install. */
static int serve_file(const struct request_run *run, struct package_index *index)
{
    const struct slice key = path_base(run->path);
    struct conda_file_name file;
    struct catalog_item item;

    if (!split_file_name(key, &file))
        return request_refuse_path(run);
    name_file(run, &file);

    int status = request_serve_listed(run, index, key, "", complete);
    if (status != -ENOENT || !index->mapping.data || catalog_find(index->mapping, key, &item) ||
        !package_version_is_valid(file.version))
        return status;

    struct cache_location location = index->files;
    location_append(&location, "", key);
    status = request_admit_name(run, file.name);
    return status < 0 ? status
                      : request_serve_unlisted(run, &location, location_url(&location),
                                               &(struct package){ECOSYSTEM_CONDA, .name = file.name,
                                                                 .version = file.version});
}

static int serve(struct request_run *run)
{
    static const struct index_format format = {"conda", .build_catalog = conda_build_catalog};
    static const struct view_format plain = {"conda-json", "application/json", conda_render},
                                    compressed = {"conda-zst", "application/zstd",
                                                  render_compressed};
    const struct slice directory = path_directory(run->path), file = path_base(run->path);
    CLEANUP(index_close) struct package_index index = {.format = &format};

    if (directory.size == 0)
        return request_refuse_path(run);
    index.location = request_locate(run, "%.*s" REPODATA ".zst", SLICE_ARGS(directory));
    index.alternative = request_locate(run, "%.*s" REPODATA, SLICE_ARGS(directory));
    index.files = request_locate(run, "%.*s", SLICE_ARGS(directory));
    if (slice_is(file, REPODATA) || slice_is(file, REPODATA ".zst"))
        return request_serve_view(run, &index, slice_is(file, REPODATA) ? &plain : &compressed);
    return serve_file(run, &index);
}

static int warm(struct request_run *run, const struct lockfile_pin *pin)
{
    (void)pin;
    return request_refuse(run, REASON_BAD_REQUEST,
                          "a pin names no channel or build; install it once in a sandbox instead");
}

const struct ecosystem_handler conda_handler = {
    .serve = serve, .warm = warm, .examine = conda_examine};
