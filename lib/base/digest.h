/* SHA-256. */
#pragma once

#include "lib/base/slice.h"

struct digest {
    uint8_t bytes[32];
};

struct digest_hex {
    char text[2 * sizeof(struct digest) + 1];
};

/* An incremental hash. Reuse it, because creating one costs more than hashing a line. */
struct hasher;

struct hasher *hasher_new(void);
void hasher_free(struct hasher **hasher);
void hasher_add(struct hasher *hasher, struct slice bytes);
/* Returns the digest of the bytes added so far, and resets the hasher. */
struct digest hasher_finish(struct hasher *hasher);

struct digest digest_of(struct slice bytes);
bool digest_equal(const struct digest *a, const struct digest *b);
struct digest_hex digest_format(const struct digest *digest);
MUST_CHECK int digest_parse(struct slice hex, struct digest *digest);
