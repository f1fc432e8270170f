/*
 * Building blocks for version orders. An order must accept any text, so that a registry cannot
 * publish a version on which rules fail. A comparison returns less than, equal to or greater than
 * zero.
 */
#pragma once

#include "lib/base/text.h"

typedef int version_order(struct slice a, struct slice b);

/* These are shared by several ecosystems. */
version_order semver_compare;
version_order tag_compare; /* by numbers where it can, but only the same text is equal */

/* Takes the leading digits off `rest`. The result may be empty. */
static inline struct slice take_digits(struct slice *rest)
{
    size_t size = 0;

    while (size < rest->size && ascii_is_digit(rest->data[size]))
        size++;

    struct slice digits = slice_head(*rest, size);
    *rest = slice_skip(*rest, size);
    return digits;
}

/* Takes off `rest` all that precedes the first digit or character of `stops`. */
static inline struct slice take_letters(struct slice *rest, const char *stops)
{
    size_t size = 0;

    while (size < rest->size && !ascii_is_digit(rest->data[size]) &&
           !(rest->data[size] && strchr(stops, rest->data[size])))
        size++;

    struct slice letters = slice_head(*rest, size);
    *rest = slice_skip(*rest, size);
    return letters;
}

static inline bool is_number(struct slice text)
{
    return take_digits(&text).size > 0 && text.size == 0;
}

/* Compares decimal numbers of any length. An empty number is zero. */
static inline int numbers_compare(struct slice a, struct slice b)
{
    while (slice_strip_prefix(&a, "0") || slice_strip_prefix(&b, "0"))
        continue;
    if (a.size != b.size)
        return a.size < b.size ? -1 : 1;
    return slice_compare(a, b);
}

static inline int words_compare(struct slice a, struct slice b)
{
    for (size_t i = 0; i < MIN(a.size, b.size); i++)
        if (ascii_lower(a.data[i]) != ascii_lower(b.data[i]))
            return (uint8_t)ascii_lower(a.data[i]) - (uint8_t)ascii_lower(b.data[i]);
    return (a.size > b.size) - (a.size < b.size);
}

/* Compares dot-separated numbers. A missing number is zero. */
static inline int releases_compare(struct slice a, struct slice b)
{
    int order = 0;

    while (order == 0 && a.size + b.size > 0) {
        struct slice left = {0}, right = {0};
        slice_next(&a, '.', &left);
        slice_next(&b, '.', &right);
        order = numbers_compare(take_digits(&left), take_digits(&right));
        order = order ? order : slice_compare(left, right);
    }
    return order;
}
