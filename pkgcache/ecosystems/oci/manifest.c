#include "pkgcache/ecosystems/oci/manifest.h"

#include "lib/formats/json.h"
#include "lib/package/ecosystems/oci/layout.h"

#define MANIFEST_SIZE_MAX (4 * MIB) /* what the specification asks registries to accept */
#define CONFIG_TYPES                                                                               \
    "application/vnd.oci.image.config.v1+json application/vnd.docker.container.image.v1+json"

enum {
    LISTED_MAX = 512
};

const char *oci_find_media_type(struct slice text)
{
    static const char *const types[] = {OCI_INDEX_TYPE, OCI_MANIFEST_TYPE, DOCKER_INDEX_TYPE,
                                        DOCKER_MANIFEST_TYPE};

    for (size_t i = 0; i < ARRAY_SIZE(types); i++)
        if (slice_is(text, types[i]))
            return types[i];
    return NULL;
}

bool oci_is_index_type(struct slice type)
{
    return slice_is_among(type, OCI_INDEX_TYPE " " DOCKER_INDEX_TYPE);
}

/*
 * Returns NULL unless the manifest is clearly of one kind. Clients would disagree about one that
 * has both layers and manifests.
 */
static const char *media_type_of(const json_t *root)
{
    const bool is_index = json_is_array(json_object_get(root, "manifests"));
    const bool is_image = json_object_get(root, "config") || json_object_get(root, "layers");
    const char *stated = json_text(root, "mediaType");

    if (json_count(root, "schemaVersion") != 2 || is_index == is_image)
        return NULL;
    if (!stated[0])
        return is_index ? OCI_INDEX_TYPE : OCI_MANIFEST_TYPE;
    return oci_is_index_type(slice_of(stated)) == is_index ? oci_find_media_type(slice_of(stated))
                                                           : NULL;
}

static int add_listed(struct transform *transform, const json_t *descriptor, const char *kind,
                      struct error *error)
{
    const struct slice digest = slice_of(json_text(descriptor, "digest"));
    const bool is_blob = strcmp(kind, LISTED_BLOB) == 0;
    struct catalog_item item = {
        .key = digest,
        .url = slice_head(
            slice_of(json_text(json_object_get(descriptor, "platform"), "architecture")), 32),
        .extra = slice_of(kind),
        .package = {.name = slice_of(transform->name),
                    .version = digest,
                    .size = json_count(descriptor, "size")},
    };

    if (!oci_is_digest(digest))
        return FAIL(error, -EBADMSG, "the manifest lists a %s with no SHA-256 digest", kind);
    /* A listed manifest counts as seen now, so that its wait under min_age starts with the index.
     */
    catalog_add(transform, &item, is_blob);
    return 0;
}

static int add_all_listed(struct transform *transform, const json_t *descriptors, const char *kind,
                          struct error *error)
{
    const json_t *descriptor;
    size_t i;

    if (json_array_size(descriptors) > LISTED_MAX)
        return FAIL(error, -EBADMSG, "the manifest lists more than %d files", LISTED_MAX);
    json_array_foreach(descriptors, i, descriptor)
        if (add_listed(transform, descriptor, kind, error) < 0)
            return -EBADMSG;
    return 0;
}

static int read_manifest(struct transform *transform, struct error *error)
{
    const struct slice bytes = transform->source.bytes;
    CLEANUP(json_release)
    json_t *root = bytes.size <= MANIFEST_SIZE_MAX ? json_parse(bytes, NULL) : NULL;
    const json_t *config = json_object_get(root, "config");
    const char *type = media_type_of(root);

    if (!type)
        return FAIL(error, -EBADMSG, "it is not an image manifest or index of schema 2");

    const struct digest hash = digest_of(bytes);
    char digest[PACKAGE_VERSION_MAX];
    TEXT_FORMAT(digest, OCI_DIGEST_PREFIX "%s", digest_format(&hash).text);

    struct catalog_item own = {
        .key = SLICE(MANIFEST_KEY),
        .extra = slice_of(type),
        .package = {.name = slice_of(transform->name), .version = slice_of(digest)},
    };
    if (oci_is_index_type(own.extra)) {
        catalog_add(transform, &own, true);
        return add_all_listed(transform, json_object_get(root, "manifests"), LISTED_MANIFEST,
                              error);
    }
    if (add_listed(transform, config, LISTED_BLOB, error) < 0)
        return -EBADMSG;
    if (slice_is_among(slice_of(json_text(config, "mediaType")), CONFIG_TYPES))
        own.url = slice_of(json_text(config, "digest"));
    catalog_add(transform, &own, false);
    return add_all_listed(transform, json_object_get(root, "layers"), LISTED_BLOB, error);
}

int oci_build_catalog(struct transform *transform, struct error *error)
{
    return catalog_finish(transform, read_manifest(transform, error));
}
