/*
 * A file of keys and values that is written once, as a stream, and then searched in place. A key
 * may come many times. The records come first, in the order of writing; then for each its key's
 * hash and its offset, sorted; then the hashes' seed and the count. Any bytes are safe to read.
 */
#pragma once

#include "lib/base/buffer.h"

enum {
    KEYED_RECORDS_MAX = 4000000
};

struct keyed_writer {
    struct buffer slots; /* of uint64_t */
    uint64_t seed, offset;
};

void keyed_start(struct keyed_writer *writer);
void keyed_free(struct keyed_writer *writer);

/* Each appends to `out`, which the caller may drain between calls. A failure shows in `out`. */
void keyed_add(struct keyed_writer *writer, struct slice key, struct slice value,
               struct buffer *out);
void keyed_finish(struct keyed_writer *writer, struct buffer *out);

struct keyed_search {
    struct slice records, slots, key;
    uint32_t hash;
};

struct keyed_search keyed_search(struct slice file, struct slice key);
/* The values of the key, in the order of writing. */
bool keyed_next_match(struct keyed_search *search, struct slice *value);

size_t keyed_count(struct slice file);
/* All the records, for keyed_next() to take one at a time. */
struct slice keyed_records(struct slice file);
bool keyed_next(struct slice *records, struct slice *key, struct slice *value);
