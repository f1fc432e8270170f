/* What an entry keeps beside its object. The index and exported archives hold these layouts. */
#pragma once

#include "lib/package/package.h"

#define FACTS_MAX (16 * KIB)

/* Each borrows from what it was unpacked from. */
struct document_facts {
    struct slice etag, last_modified; /* upstream's, to ask whether it has changed */
    struct slice location;            /* where its redirects ended */
};

struct package_facts {
    struct checksums checksums; /* of the file, as they were computed */
    uint64_t modified_us;       /* upstream's Last-Modified, or 0 */
    struct slice purl;
    struct package package; /* as its index last had it */
};

void document_facts_pack(const struct document_facts *facts, struct buffer *out);
struct document_facts document_facts_unpack(struct slice packed);

void package_facts_pack(const struct package_facts *facts, struct buffer *out);
bool package_facts_unpack(struct slice packed, struct package_facts *facts);

void package_pack(const struct package *package, struct buffer *out);
void package_unpack(struct cursor *cursor, struct package *package);
