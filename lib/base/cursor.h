/*
 * A bounded reader, used for all untrusted binary input. A read past the end gives zeros and sets
 * `failed`, which stays set, so a parser reads a whole structure and checks once. Integers are
 * big-endian.
 */
#pragma once

#include "lib/base/slice.h"

struct cursor {
    struct slice rest;
    bool failed;
};

static inline struct cursor cursor_over(struct slice input)
{
    return (struct cursor){.rest = input};
}

/* Whether there is more to read. */
static inline bool cursor_more(const struct cursor *cursor)
{
    return !cursor->failed && cursor->rest.size > 0;
}

/* Whether the input was read to its end and no further. */
static inline bool cursor_done(const struct cursor *cursor)
{
    return !cursor->failed && cursor->rest.size == 0;
}

static inline struct slice cursor_bytes(struct cursor *cursor, size_t size)
{
    if (cursor->failed || size > cursor->rest.size) {
        cursor->failed = true;
        return (struct slice){0};
    }
    struct slice bytes = slice_head(cursor->rest, size);
    cursor->rest = slice_skip(cursor->rest, size);
    return bytes;
}

static inline uint64_t cursor_integer(struct cursor *cursor, size_t width)
{
    struct slice bytes = cursor_bytes(cursor, width);
    uint64_t value = 0;

    for (size_t i = 0; i < bytes.size; i++)
        value = value << 8 | (uint8_t)bytes.data[i];
    return value;
}

static inline uint8_t cursor_u8(struct cursor *cursor)
{
    return (uint8_t)cursor_integer(cursor, 1);
}

static inline uint16_t cursor_u16(struct cursor *cursor)
{
    return (uint16_t)cursor_integer(cursor, 2);
}

static inline uint32_t cursor_u32(struct cursor *cursor)
{
    return (uint32_t)cursor_integer(cursor, 4);
}

/* Reads a length of `width` bytes, then a field of that length. */
static inline struct slice cursor_prefixed(struct cursor *cursor, size_t width)
{
    return cursor_bytes(cursor, cursor_integer(cursor, width));
}

/* Like cursor_prefixed(), but returns a cursor over the field, which inherits any failure. */
static inline struct cursor cursor_nested(struct cursor *cursor, size_t width)
{
    struct slice field = cursor_prefixed(cursor, width);
    return (struct cursor){.rest = field, .failed = cursor->failed};
}
