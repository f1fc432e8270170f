/*
 * An image as the rules see it. A client asks for a tag, then for the manifest of its platform, and
 * then for blobs, and only the first request has the name that a rule would use. So opening a
 * manifest links it to its tag and to all that it lists, and later requests follow the links back.
 */
#pragma once

#include "pkgcache/request/handler.h"

struct oci_image {
    struct package_index index;
    const char *media_type;
    struct package package; /* a PART_MENTION for an image index */
    struct slice config;    /* the digest of its config, or empty */
    /* Its tags, and the digests and tags of the indexes that list it. */
    struct buffer aliases;
};

/* Fetches and verifies the manifest with this tag or digest. Close the image even on failure. */
MUST_CHECK int oci_image_open(struct oci_image *image, const struct request_run *run,
                              struct slice name, struct slice reference);
void oci_image_close(struct oci_image *image);

/* Records that the image's manifest lists its blobs or other manifests. */
void oci_image_link_listed(const struct oci_image *image, const struct request_run *run);
/* Appends the digests of the manifests that are known to list this one, or this blob. */
void oci_list_parents(const struct request_run *run, struct slice name, struct slice digest,
                      struct buffer *words);

/* Dates the image, if min_age needs that. */
MUST_CHECK int oci_image_date(struct oci_image *image, const struct request_run *run);

bool oci_is_docker_hub(const struct request_run *run);

/* As request_name_version(), with the registry's host and, unless it is empty, the tag. */
void oci_name_image(const struct request_run *run, struct slice name, struct slice digest,
                    struct slice tag);
/* Returns one of the image's tags, or an empty slice. */
struct slice oci_image_tag(const struct oci_image *image);
