/*
 * A file of keys and values that is written once, as a stream, and then searched in place. A key
 * may occur many times. Any bytes are safe to read. The file has three parts: the records, in the
 * order of writing; a sorted index with each record's key hash and offset; and a footer with the
 * hash seed and the number of records.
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

/* Both append to `out`, which the caller may drain between calls. A failure sets `out->failed`. */
void keyed_add(struct keyed_writer *writer, struct slice key, struct slice value,
               struct buffer *out);
void keyed_finish(struct keyed_writer *writer, struct buffer *out);

struct keyed_search {
    struct slice records, slots, key;
    uint32_t hash;
};

struct keyed_search keyed_search(struct slice file, struct slice key);
/* Gives the key's next value, in the order of writing. */
bool keyed_next_match(struct keyed_search *search, struct slice *value);

size_t keyed_count(struct slice file);
/* Returns all the records, for keyed_next() to take one at a time. */
struct slice keyed_records(struct slice file);
bool keyed_next(struct slice *records, struct slice *key, struct slice *value);
