#include "lib/base/slice.h"

#include <errno.h>

#include "lib/base/text.h"

int slice_compare(struct slice a, struct slice b)
{
    size_t shared = MIN(a.size, b.size);
    int order = shared ? memcmp(a.data, b.data, shared) : 0;
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

bool slice_equal_nocase(struct slice a, struct slice b)
{
    if (a.size != b.size)
        return false;
    for (size_t i = 0; i < a.size; i++)
        if (ascii_lower(a.data[i]) != ascii_lower(b.data[i]))
            return false;
    return true;
}

bool slice_is_nocase(struct slice slice, const char *text)
{
    return slice_equal_nocase(slice, slice_of(text));
}

bool slice_starts_with(struct slice slice, const char *prefix)
{
    return slice_is(slice_head(slice, strlen(prefix)), prefix);
}

bool slice_ends_with(struct slice slice, const char *suffix)
{
    size_t size = strlen(suffix);
    return slice.size >= size && slice_is(slice_skip(slice, slice.size - size), suffix);
}

bool slice_contains(struct slice slice, const char *text)
{
    return slice.size > 0 && memmem(slice.data, slice.size, text, strlen(text)) != NULL;
}

bool slice_is_alphanumeric_or(struct slice slice, const char *others)
{
    for (size_t i = 0; i < slice.size; i++) {
        char c = slice.data[i];
        if (!ascii_is_alphanumeric(c) && (c == '\0' || !strchr(others, c)))
            return false;
    }
    return true;
}

bool slice_strip_prefix(struct slice *slice, const char *prefix)
{
    if (!slice_starts_with(*slice, prefix))
        return false;
    *slice = slice_skip(*slice, strlen(prefix));
    return true;
}

bool slice_strip_prefix_nocase(struct slice *slice, const char *prefix)
{
    if (!slice_is_nocase(slice_head(*slice, strlen(prefix)), prefix))
        return false;
    *slice = slice_skip(*slice, strlen(prefix));
    return true;
}

bool slice_strip_suffix(struct slice *slice, const char *suffix)
{
    if (!slice_ends_with(*slice, suffix))
        return false;
    slice->size -= strlen(suffix);
    return true;
}

static bool is_space(char c)
{
    return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

struct slice slice_trim(struct slice slice)
{
    while (slice.size > 0 && is_space(slice.data[0]))
        slice = slice_skip(slice, 1);
    while (slice.size > 0 && is_space(slice.data[slice.size - 1]))
        slice.size--;
    return slice;
}

static bool cut_at(struct slice slice, const char *found, struct slice *before, struct slice *after)
{
    if (!found)
        return false;
    size_t offset = (size_t)(found - slice.data);
    if (before)
        *before = slice_head(slice, offset);
    if (after)
        *after = slice_skip(slice, offset + 1);
    return true;
}

bool slice_cut(struct slice slice, char separator, struct slice *before, struct slice *after)
{
    return slice.size && cut_at(slice, memchr(slice.data, separator, slice.size), before, after);
}

bool slice_cut_last(struct slice slice, char separator, struct slice *before, struct slice *after)
{
    return slice.size && cut_at(slice, memrchr(slice.data, separator, slice.size), before, after);
}

bool slice_next(struct slice *rest, char separator, struct slice *piece)
{
    if (rest->size == 0)
        return false;
    if (!slice_cut(*rest, separator, piece, rest)) {
        *piece = *rest;
        *rest = slice_skip(*rest, rest->size);
    }
    return true;
}

bool slice_next_word(struct slice *rest, struct slice *word)
{
    size_t size = 0;

    *rest = slice_trim(*rest);
    while (size < rest->size && !is_space(rest->data[size]))
        size++;
    *word = slice_head(*rest, size);
    *rest = slice_skip(*rest, size);
    return size > 0;
}

int slice_to_number(struct slice slice, unsigned base, uint64_t max, uint64_t *number)
{
    uint64_t value = 0;

    if (slice.size == 0)
        return -EINVAL;
    for (size_t i = 0; i < slice.size; i++) {
        int digit = ascii_hex_value(slice.data[i]);
        if (digit < 0 || (unsigned)digit >= base)
            return -EINVAL;
        if (__builtin_mul_overflow(value, base, &value) ||
            __builtin_add_overflow(value, (unsigned)digit, &value) || value > max)
            return -ERANGE;
    }
    *number = value;
    return 0;
}

bool slice_is_among(struct slice word, const char *words)
{
    for (struct slice rest = slice_of(words), each; slice_next_word(&rest, &each);)
        if (slice_equal(each, word))
            return true;
    return false;
}
