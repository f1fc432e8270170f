/*
 * conda channels: [CHANNEL/]SUBDIR/repodata.json, and the package files beside it. The index is
 * served only as repodata.json and repodata.json.zst, which every client falls back to.
 */
#include "pkgcache/ecosystems/conda/conda.h"

#include "pkgcache/index/json_walk.h"
#include "pkgcache/request/handler.h"

#define REPODATA "repodata.json"

struct reading {
    struct derivation *derivation;
    bool is_repodata;
    char name[PACKAGE_NAME_MAX + 1], version[PACKAGE_VERSION_MAX + 1];
    struct package package;
};

static bool is_among_packages(const struct step *step)
{
    return step->depth > 0 &&
           (slice_is(step->keys[0], "packages") || slice_is(step->keys[0], "packages.conda"));
}

/* `timestamp` is ignored, because the package's builder sets it and could backdate it. */
static bool read_step(void *context, struct step *step)
{
    struct reading *reading = context;
    struct package *package = &reading->package;
    const struct slice key = step->keys[2];

    reading->is_repodata |= is_among_packages(step) || step_is_at(step, "info");
    if (!is_among_packages(step))
        return step->depth == 0;
    if (step->depth == 2 && step->kind == STEP_CLOSE) {
        package->name = slice_of(reading->name);
        package->version = slice_of(reading->version);
        if (package->checksums.kinds & CHECKSUM_BIT(SHA256))
            package->checksums.kinds = CHECKSUM_BIT(SHA256);
        if (!slice_contains(step->keys[1], "/"))
            catalog_add(reading->derivation, &(struct item){step->keys[1], .package = *package},
                        false);
        reading->name[0] = reading->version[0] = '\0';
        package->size = package->checksums.kinds = 0;
    } else if (step->depth == 3 && slice_is(key, "name")) {
        TEXT_COPY(reading->name, step->text);
    } else if (step->depth == 3 && slice_is(key, "version")) {
        TEXT_COPY(reading->version, step->text);
    } else if (step->depth == 3 && slice_is(key, "size")) {
        ignore_result(slice_to_number(step->text, 10, INT64_MAX, &package->size));
    } else if (step->depth == 3 && (slice_is(key, "sha256") || slice_is(key, "md5"))) {
        checksums_add(&package->checksums, slice_is(key, "md5") ? CHECKSUM_MD5 : CHECKSUM_SHA256,
                      step->text);
    }
    return step->depth < 3;
}

int conda_catalogue(struct derivation *derivation, struct error *error)
{
    struct reading reading = {.derivation = derivation};
    int status = walk_json(&derivation->source,
                           &(struct walk){read_step, &reading, .may_be_packed = true}, error);

    /* An empty subdirectory's index may be just "{}". */
    if (status == 0 && !reading.is_repodata && derivation->source.whole.size > 64)
        status = FAIL(error, -EBADMSG, "the index is not repodata");
    return catalog_finish(derivation, status);
}

/* Drops base_url, which would send clients to another host for the files. */
static bool write_step(void *view, struct step *step)
{
    struct item item;

    if (step->depth != 2 || step->kind == STEP_CLOSE)
        return true;
    return is_among_packages(step) ? view_shows_key(view, step->keys[1], &item)
                                   : !step_is_at(step, "info base_url");
}

int conda_render(struct view *view, struct error *error)
{
    return walk_json(&view->derivation.source,
                     &(struct walk){write_step, view, true, &view->derivation.out, 0}, error);
}

static int render_packed(struct view *view, struct error *error)
{
    sink_pack(&view->derivation.out);
    return conda_render(view, error);
}

/*
 * Names the package from a file name of the form NAME-VERSION-BUILD.TYPE. False for any other form.
 */
static bool name_file(const struct wanted *wanted, const struct package *listed)
{
    struct slice stem = path_base(wanted->path), directory = path_directory(wanted->path);
    const char *type = slice_strip_suffix(&stem, ".conda")     ? "conda"
                       : slice_strip_suffix(&stem, ".tar.bz2") ? "tar.bz2"
                                                               : NULL;
    struct slice build, version, channel = {0};

    if (!type || !slice_cut_last(stem, '-', &stem, &build) ||
        !slice_cut_last(stem, '-', &stem, &version))
        return false;

    struct purl purl =
        purl_for(ECOSYSTEM_CONDA, listed ? listed->name : stem, listed ? listed->version : version);
    slice_strip_suffix(&directory, "/");
    if (!slice_cut_last(directory, '/', &channel, &directory))
        channel = path_base(registry_root_path(wanted->root));
    purl_qualify(&purl, "build", build);
    purl_qualify(&purl, "channel", channel);
    purl_qualify(&purl, "subdir", directory);
    purl_qualify(&purl, "type", slice_of(type));
    request_name_package(wanted, &purl);
    return true;
}

static int complete(const struct wanted *wanted, const struct index *index, const struct item *item,
                    struct artifact *artifact)
{
    (void)index;
    name_file(wanted, &item->package);
    TEXT_COPY(artifact->url, slice_of(location_url(&artifact->place)));
    return 0;
}

static int serve(struct wanted *wanted)
{
    static const struct index_format format = {"conda", .catalogue = conda_catalogue};
    static const struct view_format plain = {"conda-json", "application/json", conda_render},
                                    packed = {"conda-zst", "application/zstd", render_packed};
    const struct slice directory = path_directory(wanted->path), file = path_base(wanted->path);
    CLEANUP(index_close) struct index index = {.format = &format};

    if (directory.size == 0)
        return request_refuse_path(wanted);
    index.location = request_locate(wanted, "%.*s" REPODATA ".zst", SLICE_ARGS(directory));
    index.alternative = request_locate(wanted, "%.*s" REPODATA, SLICE_ARGS(directory));
    index.files = request_locate(wanted, "%.*s", SLICE_ARGS(directory));
    if (slice_is(file, REPODATA) || slice_is(file, REPODATA ".zst"))
        return request_serve_view(wanted, &index, slice_is(file, REPODATA) ? &plain : &packed);
    return name_file(wanted, NULL) ? request_serve_listed(wanted, &index, file, "", complete)
                                   : request_refuse_path(wanted);
}

const struct ecosystem_calls conda_handler = {.serve = serve};
