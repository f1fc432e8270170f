/*
 * A queue of bytes with an upper limit, used to build all output. An append that would pass the
 * limit, or finds no memory, adds nothing and sets `failed`, which stays set. So a caller writes a
 * whole message and checks once. Integers are big-endian.
 */
#pragma once

#include <endian.h>

#include "lib/base/slice.h"

struct buffer {
    char *storage;
    size_t start, end; /* the bytes held */
    size_t capacity, limit;
    bool borrowed;  /* `storage` belongs to the caller */
    bool sensitive; /* the memory is wiped before it is freed */
    bool failed;
};

/* A buffer on the heap, allocated on first use. */
#define BUFFER_UP_TO(max) ((struct buffer){.limit = (max)})
#define BUFFER_SENSITIVE(max) ((struct buffer){.limit = (max), .sensitive = true})
/* A buffer in the caller's array. */
#define BUFFER_IN(array)                                                                           \
    ((struct buffer){                                                                              \
        .storage = (array), .capacity = sizeof(array), .limit = sizeof(array), .borrowed = true})

static inline size_t buffer_size(const struct buffer *buffer)
{
    return buffer->end - buffer->start;
}

/* The contents, valid until the next append or buffer_free(). */
static inline struct slice buffer_slice(const struct buffer *buffer)
{
    return slice_skip((struct slice){buffer->storage, buffer->end}, buffer->start);
}

/* Empties the buffer and frees its memory. The buffer can be used again. */
void buffer_free(struct buffer *buffer);
void buffer_clear(struct buffer *buffer);
/* Drops `size` bytes from the front. */
void buffer_consume(struct buffer *buffer, size_t size);
/* Keeps only the first `size` bytes. */
void buffer_truncate(struct buffer *buffer, size_t size);

/* The slow path of buffer_reserve(). */
char *buffer_grow(struct buffer *buffer, size_t size);

/* Returns room for `size` more bytes, or NULL. buffer_commit() keeps the bytes written there. */
static inline char *buffer_reserve(struct buffer *buffer, size_t size)
{
    const bool fits = buffer->storage && size <= buffer->capacity - buffer->end;
    return fits && !buffer->failed ? buffer->storage + buffer->end : buffer_grow(buffer, size);
}

void buffer_commit(struct buffer *buffer, size_t size);

static inline void buffer_add(struct buffer *buffer, struct slice bytes)
{
    char *room = bytes.size ? buffer_reserve(buffer, bytes.size) : NULL;

    if (room) {
        memcpy(room, bytes.data, bytes.size);
        buffer->end += bytes.size;
    }
}

static inline void buffer_add_integer(struct buffer *buffer, uint64_t value, size_t width)
{
    const uint64_t ordered = htobe64(value);
    buffer_add(buffer, slice_skip(SLICE_OF_OBJECT(ordered), sizeof(ordered) - width));
}

void buffer_add_text(struct buffer *buffer, const char *text);
void buffer_add_decimal(struct buffer *buffer, uint64_t value);
/* Appends the length as an integer of `width` bytes, then the bytes. */
void buffer_add_prefixed(struct buffer *buffer, struct slice bytes, size_t width);
void buffer_format(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);
/* Appends a quoted JSON string. Bytes that are not UTF-8 become U+FFFD; controls are escaped. */
void buffer_add_json_string(struct buffer *buffer, struct slice text);

/* Returns the contents as a C string, or NULL if the buffer has failed. */
const char *buffer_text(struct buffer *buffer);
