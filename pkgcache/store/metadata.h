/*
 * The metadata that a store entry keeps beside its object, and its binary layouts. index.db,
 * exported archives and the S3 bucket all hold these layouts, so they must not change.
 */
#pragma once

#include "lib/package/package.h"
#include "pkgcache/store/store.h"

#define METADATA_SIZE_MAX (16 * KIB)

/* An unpacked struct points into the bytes that it was unpacked from. */
struct document_metadata {
    struct slice etag, last_modified; /* the registry's validators, for conditional requests */
    struct slice location;            /* the URL after redirects */
};

struct package_metadata {
    struct checksums checksums; /* computed from the file itself */
    uint64_t modified_us;       /* the registry's Last-Modified, or 0 */
    struct slice purl;
    struct package package; /* as the index last described it */
};

void document_metadata_pack(const struct document_metadata *metadata, struct buffer *out);
struct document_metadata document_metadata_unpack(struct slice packed);

void package_metadata_pack(const struct package_metadata *metadata, struct buffer *out);
bool package_metadata_unpack(struct slice packed, struct package_metadata *metadata);

void package_pack(const struct package *package, struct buffer *out);
void package_unpack(struct cursor *cursor, struct package *package);

/* A whole entry with its key, as exported archives and the bucket hold it. */
void store_entry_pack(const char *key, const struct store_entry *entry, struct buffer *out);
/* Returns false if the bytes are malformed. The entry points into `packed`. */
bool store_entry_unpack(struct slice packed, char key[KEY_MAX], struct store_entry *entry);
