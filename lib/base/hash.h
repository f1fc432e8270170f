/* Hashing for tables, and randomness. */
#pragma once

#include "lib/base/slice.h"

/* Not cryptographic. A table whose keys a guest chooses takes a random seed, and is bounded. */
uint64_t hash_bytes(struct slice bytes, uint64_t seed);

/* From the kernel's generator. */
void random_fill(void *out, size_t size);
uint64_t random_number(void);
