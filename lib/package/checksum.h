/* A set of hashes of one file. Each index and lockfile format picks its own hash functions. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/cursor.h"

/* Weakest first. The cache stores these numbers. */
enum checksum_kind {
    CHECKSUM_MD5,
    CHECKSUM_SHA1,
    CHECKSUM_SHA256,
    CHECKSUM_SHA384,
    CHECKSUM_SHA512,
    CHECKSUM_GO,    /* Go's "h1", which covers the files inside a module */
    CHECKSUM_NUGET, /* NuGet's content hash, which leaves out a package's signature */
    CHECKSUM_GIT,   /* the id of a git blob */
    CHECKSUM_KINDS,
    CHECKSUM_PLAIN_KINDS = CHECKSUM_GO, /* those before this hash just the file's bytes */
};

#define CHECKSUM_BIT(name) (1U << CHECKSUM_##name)
#define CHECKSUM_PLAIN_BITS (CHECKSUM_BIT(PLAIN_KINDS) - 1)

enum {
    CHECKSUM_SIZE_MAX = 64
};

struct checksums {
    unsigned kinds; /* a bit for each kind that is present */
    uint8_t values[CHECKSUM_KINDS][CHECKSUM_SIZE_MAX];
};

struct checksum_text {
    char text[sizeof("sha512:") + (size_t)2 * CHECKSUM_SIZE_MAX];
};

const char *checksum_name(enum checksum_kind kind);
/* Returns the kind with this name, or -ENOENT. */
int checksum_find_kind(struct slice name);

/* Returns the raw hash, or an empty slice if that kind is absent. */
struct slice checksums_get(const struct checksums *sums, enum checksum_kind kind);
/* Returns the strongest kind whose bit is set. At least one bit must be set. */
enum checksum_kind checksum_strongest(unsigned bits);

/* Adds a hash in hexadecimal or base64. Returns false if the value is not a hash of that kind. */
bool checksums_add(struct checksums *sums, enum checksum_kind kind, struct slice value);
/* As checksums_add(), for "sha256:VALUE", "sha256=VALUE" or "sha512-VALUE". */
bool checksums_add_named(struct checksums *sums, struct slice text);
void checksums_set(struct checksums *sums, enum checksum_kind kind, struct slice bytes);
/* Copies from `more` the kinds that `sums` lacks. */
void checksums_merge(struct checksums *sums, const struct checksums *more);

/* Whether some kind is present in both sets with different values. */
bool checksums_differ(const struct checksums *a, const struct checksums *b);

/* These return "sha256:HEX" and "HEX" respectively. */
struct checksum_text checksums_format(const struct checksums *sums, enum checksum_kind kind);
struct checksum_text checksums_hex(const struct checksums *sums, enum checksum_kind kind);

void checksums_pack(const struct checksums *sums, struct buffer *out);
void checksums_unpack(struct cursor *cursor, struct checksums *sums);

/*
 * Computes several hashes in one pass, of the plain kinds. A zeroed hasher computes none.
 */
struct multi_hasher {
    struct evp_md_ctx_st *contexts[CHECKSUM_PLAIN_KINDS];
};

MUST_CHECK int multi_hasher_start(struct multi_hasher *hasher, unsigned kinds);
void multi_hasher_add(struct multi_hasher *hasher, struct slice bytes);
void multi_hasher_finish(struct multi_hasher *hasher, struct checksums *sums);
void multi_hasher_free(struct multi_hasher *hasher);
