/*
 * The metadata that a store entry keeps beside its object, and its binary layouts. index.db,
 * exported archives and the S3 bucket all hold these layouts, so they must not change.
 */
#pragma once

#include "lib/package/package.h"
#include "pkgcache/store/store.h"

#define FACTS_MAX (16 * KIB)

/* An unpacked struct points into the bytes that it was unpacked from. */
struct document_facts {
    struct slice etag, last_modified; /* the registry's validators, for conditional requests */
    struct slice location;            /* the URL after redirects */
};

struct package_facts {
    struct checksums checksums; /* computed from the file itself */
    uint64_t modified_us;       /* the registry's Last-Modified, or 0 */
    struct slice purl;
    struct package package; /* as the index last described it */
};

void document_facts_pack(const struct document_facts *facts, struct buffer *out);
struct document_facts document_facts_unpack(struct slice packed);

void package_facts_pack(const struct package_facts *facts, struct buffer *out);
bool package_facts_unpack(struct slice packed, struct package_facts *facts);

void package_pack(const struct package *package, struct buffer *out);
void package_unpack(struct cursor *cursor, struct package *package);

/* A whole entry with its key, as exported archives and the bucket hold it. */
void archive_pack_entry(const char *key, const struct entry *entry, struct buffer *out);
/* Returns false if the bytes are malformed. The entry points into `packed`. */
bool archive_unpack_entry(struct slice packed, char key[KEY_MAX], struct entry *entry);
