/* What indexes and lockfiles say of a file's bytes, each with the hashes of its own choice. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/cursor.h"

/* The weakest first. The cache stores these numbers. */
enum checksum_kind {
    CHECKSUM_MD5,
    CHECKSUM_SHA1,
    CHECKSUM_SHA256,
    CHECKSUM_SHA384,
    CHECKSUM_SHA512,
    CHECKSUM_GO, /* "h1", over the files in a module */
    CHECKSUM_KINDS,
};

#define CHECKSUM_BIT(name) (1U << CHECKSUM_##name)

enum {
    CHECKSUM_SIZE_MAX = 64
};

struct checksums {
    unsigned kinds; /* a bit for each that is known */
    uint8_t values[CHECKSUM_KINDS][CHECKSUM_SIZE_MAX];
};

struct checksum_text {
    char text[sizeof("sha512:") + (size_t)2 * CHECKSUM_SIZE_MAX];
};

const char *checksum_name(enum checksum_kind kind);
/* Fails with -ENOENT. */
int checksum_find_kind(struct slice name);

/* Empty if it is not known. */
struct slice checksums_get(const struct checksums *sums, enum checksum_kind kind);
/* The kind among those bits, of which there must be one. */
enum checksum_kind checksum_strongest(unsigned bits);

/* Each says whether the text was one. A value is hexadecimal or base64. */
bool checksums_add(struct checksums *sums, enum checksum_kind kind, struct slice value);
/* "sha256:VALUE", "sha256=VALUE" or "sha512-VALUE". */
bool checksums_add_named(struct checksums *sums, struct slice text);
void checksums_set(struct checksums *sums, enum checksum_kind kind, struct slice bytes);
/* Adds the kinds that it lacks. */
void checksums_merge(struct checksums *sums, const struct checksums *more);

/* Whether they have a kind in common that differs. */
bool checksums_differ(const struct checksums *a, const struct checksums *b);

/* "sha256:HEX", and HEX alone. */
struct checksum_text checksums_format(const struct checksums *sums, enum checksum_kind kind);
struct checksum_text checksums_hex(const struct checksums *sums, enum checksum_kind kind);

void checksums_pack(const struct checksums *sums, struct buffer *out);
void checksums_unpack(struct cursor *cursor, struct checksums *sums);

/* Computes several at once, of any kind but CHECKSUM_GO. A zeroed one computes none. */
struct summer {
    struct evp_md_ctx_st *contexts[CHECKSUM_GO];
};

MUST_CHECK int summer_start(struct summer *summer, unsigned kinds);
void summer_add(struct summer *summer, struct slice bytes);
void summer_finish(struct summer *summer, struct checksums *sums);
void summer_free(struct summer *summer);
