/* The paths of the OCI Distribution Specification. */
#pragma once

#include "lib/package/layout.h"

#define OCI_DIGEST_PREFIX "sha256:"

enum oci_resource {
    OCI_MANIFEST, /* v2/NAME/manifests/REFERENCE */
    OCI_BLOB,     /* v2/NAME/blobs/DIGEST */
    OCI_TAGS,     /* v2/NAME/tags/list */
};

struct oci_path {
    enum oci_resource resource;
    struct slice name;
    struct slice reference; /* a digest or a tag */
};

/* `path` starts with "v2/". */
bool oci_parse_path(struct slice path, struct oci_path *parsed);

/* Only SHA-256 is accepted, which is the one algorithm that every registry must support. */
bool oci_is_digest(struct slice text);
bool oci_is_tag(struct slice text);

layout_function oci_recognise;
