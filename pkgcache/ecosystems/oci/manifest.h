/*
 * The catalog of a manifest. An image manifest lists blobs: a config and layers. An image index
 * lists other manifests, usually one for each platform.
 *
 * The item MANIFEST_KEY is the manifest itself. Its `extra` is the media type, and its `url` is the
 * digest of the image's config, if it has one. Every other item has a digest as its key, and
 * LISTED_BLOB or LISTED_MANIFEST as its `extra`. A listed manifest's `url` is its architecture.
 */
#pragma once

#include "pkgcache/index/catalog.h"

#define MANIFEST_KEY "manifest"
#define LISTED_BLOB "blob"
#define LISTED_MANIFEST "manifest"

#define OCI_INDEX_TYPE "application/vnd.oci.image.index.v1+json"
#define OCI_MANIFEST_TYPE "application/vnd.oci.image.manifest.v1+json"
#define DOCKER_INDEX_TYPE "application/vnd.docker.distribution.manifest.list.v2+json"
#define DOCKER_MANIFEST_TYPE "application/vnd.docker.distribution.manifest.v2+json"

transform_function oci_build_catalog;

/* Returns the string literal for one of the four media types, or NULL. */
const char *oci_find_media_type(struct slice text);
bool oci_is_index_type(struct slice type);
