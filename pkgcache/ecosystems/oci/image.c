#include "pkgcache/ecosystems/oci/image.h"

#include "lib/package/ecosystems/oci/layout.h"
#include "pkgcache/ecosystems/oci/manifest.h"

#define PARENT_LINK "in"
#define CONFIG_SIZE_MAX (4 * MIB)
#define ALIASES_SIZE_MAX (256 * KIB)

enum {
    NESTING_MAX = 3 /* indexes above one image */
};

static const struct index_format format = {
    "oci",
    oci_build_catalog,
    {.accept =
         OCI_INDEX_TYPE ", " OCI_MANIFEST_TYPE ", " DOCKER_INDEX_TYPE ", " DOCKER_MANIFEST_TYPE},
};

void oci_list_parents(const struct request_run *run, struct slice name, struct slice digest,
                      struct buffer *words)
{
    request_list_links(run, &(struct cache_link){name, digest, .kind = PARENT_LINK}, words);
}

static void list_aliases(const struct request_run *run, struct slice name, struct slice digest,
                         struct buffer *aliases)
{
    CLEANUP(buffer_free) struct buffer level = BUFFER_UP_TO(ALIASES_SIZE_MAX);

    buffer_add(&level, digest);
    for (int depth = 0; depth <= NESTING_MAX && buffer_size(&level) > 0; depth++) {
        struct buffer parents = BUFFER_UP_TO(ALIASES_SIZE_MAX);
        for (struct slice rest = buffer_slice(&level), each;
             !aliases->failed && !parents.failed && slice_next_word(&rest, &each);) {
            request_list_tags(run, name, each, aliases);
            oci_list_parents(run, name, each, &parents);
        }
        buffer_add(aliases, buffer_slice(&parents));
        aliases->failed |= parents.failed;
        buffer_free(&level);
        level = parents;
    }
}

static bool has_digest(const struct package_index *index, struct slice digest)
{
    slice_strip_prefix(&digest, OCI_DIGEST_PREFIX);
    return slice_is(digest, digest_format(&index->document.object.digest).text);
}

static int open_by_digest(struct package_index *index, const struct request_run *run,
                          struct slice digest)
{
    const int status = index_open_by_digest(index, run, digest);

    if (status < 0 || has_digest(index, digest))
        return status;
    store_drop(run->store, index->location.key); /* or the wrong answer would stay */
    return request_refuse(run, REASON_HASH_MISMATCH, "the manifest has another digest");
}

int oci_image_open(struct oci_image *image, const struct request_run *run, struct slice name,
                   struct slice reference)
{
    struct package_index *index = &image->index;
    const bool is_digest = oci_is_digest(reference);
    struct catalog_item own;

    index->format = &format;
    index->name = name;
    index->location =
        request_locate(run, "v2/%.*s/manifests/%.*s", SLICE_ARGS(name), SLICE_ARGS(reference));

    const int status = is_digest ? open_by_digest(index, run, reference)
                                 : index_open(index, run, FRESHNESS_UNEXPIRED);
    if (status < 0)
        return status;
    if (!catalog_find(index->mapping, SLICE(MANIFEST_KEY), &own) ||
        !(image->media_type = oci_find_media_type(own.extra)))
        return request_refuse(run, REASON_CACHE_FAILED, "cannot read the manifest");
    request_link_index(run, index, own.package.version, is_digest ? SLICE("") : reference);
    image->aliases = BUFFER_UP_TO(ALIASES_SIZE_MAX);
    /* The tag that was asked for counts even if its link could not be stored. */
    if (!is_digest)
        buffer_format(&image->aliases, "%.*s ", SLICE_ARGS(reference));
    list_aliases(run, name, own.package.version, &image->aliases);
    if (image->aliases.failed)
        return request_refuse(run, REASON_BUSY, "the image has too many tags");
    image->config = own.url;
    image->package = own.package;
    image->package.aliases = buffer_slice(&image->aliases);
    image->package.part = oci_is_index_type(own.extra) ? PART_MENTION : PART_CODE;
    return 0;
}

void oci_image_close(struct oci_image *image)
{
    index_close(&image->index);
    buffer_free(&image->aliases);
}

void oci_image_link_listed(const struct oci_image *image, const struct request_run *run)
{
    struct catalog_item item;

    for (struct slice rest = keyed_records(image->index.mapping); catalog_next(&rest, &item);)
        if (oci_is_digest(item.key))
            request_add_link(run,
                             &(struct cache_link){image->index.name, item.key, PARENT_LINK,
                                                  image->package.version},
                             &image->index.document.object);
}

/*
 * The times inside an image are its author's. But its config holds the hash of every layer, so the
 * time at which the blob store received the config dates all of the image's contents.
 */
int oci_image_date(struct oci_image *image, const struct request_run *run)
{
    struct stored_document config;
    struct catalog_item item;

    if (request_limits(run)->min_age_ms == 0 || image->config.size == 0 ||
        !catalog_find(image->index.mapping, image->config, &item) ||
        item.package.size > CONFIG_SIZE_MAX)
        return 0;

    /* With GET, since many blob stores sign their URLs for no other method. */
    const struct cache_location location = request_locate(
        run, "v2/%.*s/blobs/%.*s", SLICE_ARGS(image->index.name), SLICE_ARGS(image->config));
    const int status = request_need_document(run, &location, NULL, FRESHNESS_UNEXPIRED, &config);
    if (status < 0)
        return request_limits(run)->offline ? 0 : status;
    image->package.published_us = transfer_parse_date(config.metadata.last_modified);
    return 0;
}

bool oci_is_docker_hub(const struct request_run *run)
{
    return strcmp(run->root->url, ecosystem_describe(ECOSYSTEM_OCI)->public_url) == 0;
}

void oci_name_image(const struct request_run *run, struct slice name, struct slice digest,
                    struct slice tag)
{
    const struct authority_text host = authority_format(&run->root->authority, 443);
    char repository[sizeof(host.text) + PACKAGE_NAME_MAX];
    struct purl purl = {ECOSYSTEM_OCI, .name = path_base(name), .version = digest};

    TEXT_FORMAT(repository, "%s/%.*s", oci_is_docker_hub(run) ? "docker.io" : host.text,
                SLICE_ARGS(name));
    purl_qualify(&purl, PURL_REPOSITORY, slice_of(repository));
    purl_qualify(&purl, "tag", tag);
    request_name_package(run, &purl);
}

struct slice oci_image_tag(const struct oci_image *image)
{
    for (struct slice rest = image->package.aliases, alias; slice_next_word(&rest, &alias);)
        if (!oci_is_digest(alias))
            return alias;
    return SLICE("");
}
