/* Hash functions for tables and indexes, and random numbers. */
#pragma once

#include "lib/base/slice.h"

/* A secret key. Fill it with random_fill(). */
struct hash_key {
    uint64_t words[2];
};

/*
 * SipHash-2-4. Without the key, nobody can choose inputs that collide, so this is the hash for any
 * table or set that a guest can add to.
 */
uint64_t hash_keyed(const struct hash_key *key, struct slice bytes);

/*
 * A fast hash with no resistance to chosen inputs. Its values are stored, in the log's indexes and
 * the cache's catalogs for example, so the function must never change.
 */
uint64_t hash_stable(struct slice bytes, uint64_t seed);

/* Both use the kernel's random generator. */
void random_fill(void *out, size_t size);
uint64_t random_number(void);
