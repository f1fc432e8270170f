/*
 * Registries of container images. The cache gets its own tokens and follows redirects to blob
 * stores, so a guest never signs in and needs no other host.
 */
#include "lib/package/ecosystems/oci/layout.h"
#include "pkgcache/ecosystems/oci/image.h"
#include "pkgcache/ecosystems/oci/manifest.h"
#include "pkgcache/ecosystems/oci/tags.h"

#define DIGEST_HEADER "Docker-Content-Digest"
#define PARENTS_SIZE_MAX (64 * KIB)

#ifdef __aarch64__
#define OWN_ARCHITECTURE "arm64"
#else
#define OWN_ARCHITECTURE "amd64"
#endif

/* Some clients show the cause of a refusal only for a manifest, and not for a blob. */
static int admit_blob_sizes(const struct request_run *run, const struct oci_image *image)
{
    struct catalog_item item;

    for (struct slice rest = keyed_records(image->index.mapping); catalog_next(&rest, &item);)
        if (item.package.size > request_limits(run)->file_size_max)
            return request_refuse(run, REASON_FILE_TOO_LARGE, "see max_file_size in the policy");
    return 0;
}

/* An index is no download of its own: the manifest that the client picks from it is. */
static int serve_manifest(const struct request_run *run, struct slice name, struct slice reference)
{
    CLEANUP(oci_image_close) struct oci_image image = {0};
    int status = oci_image_open(&image, run, name, reference);

    if (status < 0)
        return status;
    oci_image_link_listed(&image, run);
    if ((status = oci_image_date(&image, run)) < 0)
        return status;
    oci_name_image(run, name, image.package.version, oci_image_tag(&image));

    const struct store_object *manifest = &image.index.document.object;
    if (image.package.part == PART_CODE)
        status = request_serve_as_package(run, &image.package, manifest, image.media_type);
    else if ((status = request_admit(run, &image.package)) == 0)
        status = request_serve_object(run, manifest, image.media_type);
    if (status == 0 && (status = admit_blob_sizes(run, &image)) == 0)
        request_add_header(run, DIGEST_HEADER, image.package.version);
    return status;
}

/* `image` has no version if no manifest is known to list the blob. */
static int serve_blob_of(const struct request_run *run, const struct package *image,
                         const struct catalog_item *blob)
{
    /* The key is not the URL, under which a config may be stored as a document, for its date. */
    struct package_artifact artifact = {
        request_locate(run, "%.*s/layers/%.*s", SLICE_ARGS(image->name), SLICE_ARGS(blob->key)),
        .package = *image, .is_large = true};
    const struct cache_location source =
        request_locate(run, "v2/%.*s/blobs/%.*s", SLICE_ARGS(image->name), SLICE_ARGS(blob->key));

    TEXT_COPY(artifact.url, slice_of(location_url(&source)));
    artifact.package.part = PART_LAYER;
    artifact.package.size = blob->package.size;
    checksums_add_named(&artifact.package.checksums, blob->key);
    request_add_header(run, DIGEST_HEADER, blob->key);
    return request_serve_artifact(run, &artifact);
}

/* Returns 1 if the rules allow the image, 0 if they do not, or a failure. */
static int open_and_judge(struct oci_image *image, const struct request_run *run, struct slice name,
                          struct slice digest)
{
    int status = oci_image_open(image, run, name, digest);

    if (status == 0)
        status = oci_image_date(image, run);
    return status < 0 ? status : request_permits(run, &image->package);
}

/* Images share layers, so a blob is served if any allowed image has it. */
static int serve_blob(const struct request_run *run, struct slice name, struct slice digest)
{
    CLEANUP(buffer_free) struct buffer parents = BUFFER_UP_TO(PARENTS_SIZE_MAX);
    struct catalog_item blob = {.key = digest};

    oci_list_parents(run, name, digest, &parents);
    for (struct slice rest = buffer_slice(&parents), parent; slice_next_word(&rest, &parent);) {
        CLEANUP(oci_image_close) struct oci_image image = {0};
        const int is_allowed = open_and_judge(&image, run, name, parent);
        if (is_allowed < 0)
            return is_allowed;
        if ((is_allowed || slice_trim(rest).size == 0) &&
            catalog_find(image.index.mapping, digest, &blob)) {
            oci_name_image(run, name, parent, oci_image_tag(&image));
            return serve_blob_of(run, &image.package, &blob);
        }
    }
    if (request_limits(run)->has_rules)
        return request_refuse(run, REASON_NOT_IN_REGISTRY,
                              "ask for the image's manifest before its layers");
    return serve_blob_of(run, &(struct package){ECOSYSTEM_OCI, .name = name}, &blob);
}

static int serve(struct request_run *run)
{
    struct oci_path path;

    request_add_header(run, "Docker-Distribution-API-Version", SLICE("registry/2.0"));
    if (slice_is(run->path, "v2"))
        return request_serve_text(run, SLICE("{}"), "application/json");
    if (!oci_parse_path(run->path, &path))
        return request_refuse_path(run);

    int status = request_choose_registry(run, path.name);
    if (status < 0)
        return status;

    const struct slice reference = path.resource == OCI_MANIFEST ? path.reference : SLICE("");
    const bool is_digest = oci_is_digest(reference);
    oci_name_image(run, path.name, is_digest ? reference : SLICE(""),
                   is_digest ? SLICE("") : reference);
    if ((status = request_admit_name(run, path.name)) < 0)
        return status;
    if (path.resource == OCI_TAGS)
        return oci_serve_tags(run, path.name);
    return (path.resource == OCI_BLOB ? serve_blob : serve_manifest)(run, path.name,
                                                                     path.reference);
}

static int warm_blobs(const struct request_run *run, const struct oci_image *image)
{
    struct catalog_item item;
    int status = 0;

    oci_name_image(run, image->index.name, image->package.version, SLICE(""));
    for (struct slice rest = keyed_records(image->index.mapping);
         status == 0 && catalog_next(&rest, &item);)
        if (slice_is(item.extra, LISTED_BLOB))
            status = serve_blob_of(run, &image->package, &item);
    return status;
}

/* Of an index, only the images for the gateway's own architecture are fetched. */
static int warm(struct request_run *run, const struct lockfile_pin *pin)
{
    const struct package_name full_name = ecosystem_normalise(ECOSYSTEM_OCI, pin->name);
    const struct slice name = oci_is_docker_hub(run) ? slice_of(full_name.text) : pin->name;
    CLEANUP(oci_image_close) struct oci_image pinned = {0};
    struct catalog_item item;
    int status = oci_image_open(&pinned, run, name, pin->version);

    if (status < 0 || pinned.package.part == PART_CODE)
        return status < 0 ? status : warm_blobs(run, &pinned);
    for (struct slice rest = keyed_records(pinned.index.mapping);
         status == 0 && catalog_next(&rest, &item);) {
        CLEANUP(oci_image_close) struct oci_image image = {0};
        if (slice_is(item.url, OWN_ARCHITECTURE) &&
            (status = oci_image_open(&image, run, name, item.key)) == 0)
            status = warm_blobs(run, &image);
    }
    return status;
}

const struct ecosystem_handler oci_handler = {.serve = serve, .warm = warm};
