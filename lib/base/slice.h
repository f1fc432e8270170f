/* A borrowed range of bytes, with no terminator. */
#pragma once

#include <string.h>

#include "lib/base/macros.h"

struct slice {
    const char *data;
    size_t size;
};

#define SLICE(literal) ((struct slice){literal, sizeof(literal) - 1})
#define SLICE_OF_OBJECT(object) ((struct slice){(const char *)&(object), sizeof(object)})
/* The text in a char array, which need not hold a terminator. */
#define SLICE_OF_FIELD(array) ((struct slice){array, strnlen(array, sizeof(array))})
/* The arguments for "%.*s". */
#define SLICE_ARGS(slice) (int)(slice).size, (slice).data ? (slice).data : ""

static inline struct slice slice_of(const char *text)
{
    return (struct slice){text, text ? strlen(text) : 0};
}

static inline struct slice slice_head(struct slice slice, size_t size)
{
    return (struct slice){slice.data, MIN(size, slice.size)};
}

static inline struct slice slice_skip(struct slice slice, size_t size)
{
    size = MIN(size, slice.size);
    return size ? (struct slice){slice.data + size, slice.size - size} : slice;
}

static inline bool slice_equal(struct slice a, struct slice b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline bool slice_is(struct slice slice, const char *text)
{
    return slice_equal(slice, slice_of(text));
}

/* Copies as many bytes as fit, and adds no terminator. */
static inline void slice_copy(struct slice slice, void *out, size_t size)
{
    if (slice.size > 0)
        memcpy(out, slice.data, MIN(slice.size, size));
}

int slice_compare(struct slice a, struct slice b);
bool slice_equal_nocase(struct slice a, struct slice b);
bool slice_is_nocase(struct slice slice, const char *text);
bool slice_starts_with(struct slice slice, const char *prefix);
bool slice_ends_with(struct slice slice, const char *suffix);
bool slice_contains(struct slice slice, const char *text);

/* Whether every byte is an ASCII letter, a digit or one of `others`. */
bool slice_is_alphanumeric_or(struct slice slice, const char *others);

/* Each removes the prefix or suffix if it is there, and returns whether it was. */
bool slice_strip_prefix(struct slice *slice, const char *prefix);
bool slice_strip_prefix_nocase(struct slice *slice, const char *prefix);
bool slice_strip_suffix(struct slice *slice, const char *suffix);

/* Removes spaces, tabs and line ends from both sides. */
struct slice slice_trim(struct slice slice);

/* Splits around the first or last `separator`. Without one, the outputs are untouched. */
bool slice_cut(struct slice slice, char separator, struct slice *before, struct slice *after);
bool slice_cut_last(struct slice slice, char separator, struct slice *before, struct slice *after);

/* Each takes the next piece off `rest`, and returns false when nothing is left. */
bool slice_next(struct slice *rest, char separator, struct slice *piece);
bool slice_next_word(struct slice *rest, struct slice *word);
/* Whether `word` is one of the space-separated `words`. */
bool slice_is_among(struct slice word, const char *words);

/* Accepts only digits: no sign and no space. Fails with -EINVAL, or -ERANGE above `max`. */
MUST_CHECK int slice_to_number(struct slice slice, unsigned base, uint64_t max, uint64_t *number);
