/*
 * Each ecosystem's order of versions. Every one takes any text, so a registry cannot publish a
 * version that rules fail on. The result is below, at or above zero.
 */
#pragma once

#include "lib/base/text.h"

typedef int version_order(struct slice a, struct slice b);

version_order semver_compare, pep440_compare, debian_compare, maven_compare, conda_compare;

/* Takes the digits at the start of `rest`, of which there may be none. */
static inline struct slice take_digits(struct slice *rest)
{
    size_t size = 0;

    while (size < rest->size && ascii_is_digit(rest->data[size]))
        size++;

    struct slice digits = slice_head(*rest, size);
    *rest = slice_skip(*rest, size);
    return digits;
}

/* The same for all that comes before a digit or one of `stops`. */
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

/* Numbers of any length. An empty one is zero. */
static inline int numbers_compare(struct slice a, struct slice b)
{
    while (slice_strip_prefix(&a, "0") || slice_strip_prefix(&b, "0"))
        continue;
    return a.size != b.size ? (a.size < b.size ? -1 : 1) : slice_compare(a, b);
}

static inline int words_compare(struct slice a, struct slice b)
{
    for (size_t i = 0; i < MIN(a.size, b.size); i++)
        if (ascii_lower(a.data[i]) != ascii_lower(b.data[i]))
            return (uint8_t)ascii_lower(a.data[i]) - (uint8_t)ascii_lower(b.data[i]);
    return (a.size > b.size) - (a.size < b.size);
}

/* Numbers with dots between them, where missing ones are zero. */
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
