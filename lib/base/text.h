/* Characters and C strings. Nothing here depends on the locale. */
#pragma once

#include "lib/base/slice.h"

#define UNICODE_REPLACEMENT 0xfffdU
#define UTF8_BYTE_ORDER_MARK "\xef\xbb\xbf"

static inline char ascii_lower(char c)
{
    return (char)(c >= 'A' && c <= 'Z' ? c + ('a' - 'A') : c);
}

static inline bool ascii_is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static inline bool ascii_is_alphanumeric(char c)
{
    return ascii_is_digit(c) || (ascii_lower(c) >= 'a' && ascii_lower(c) <= 'z');
}

/* The value of a hexadecimal digit, or -1. */
static inline int ascii_hex_value(char c)
{
    if (ascii_is_digit(c))
        return c - '0';
    c = ascii_lower(c);
    return c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}

/* Reads one code point and returns its size. A bad byte is UNICODE_REPLACEMENT, of size 1. */
size_t utf8_decode(struct slice text, uint32_t *point);
bool utf8_is_valid(struct slice text);

/* False for control characters, and for those that reorder or break a line on a screen. */
bool unicode_is_printable(uint32_t point);

/* Each always terminates `out`, and returns false if the text was cut short. */
bool text_copy(char *out, size_t size, struct slice text);
bool text_format(char *out, size_t size, const char *format, ...) PRINTF_LIKE(3, 4);
#define TEXT_COPY(array, text) text_copy(array, sizeof(array), text)
#define TEXT_FORMAT(array, ...) text_format(array, sizeof(array), __VA_ARGS__)

/* Copies whole characters, with '?' for each that is not printable. */
void text_copy_printable(char *out, size_t size, struct slice text);

/* Writes 2 * bytes.size lower-case digits and a terminator. */
void text_to_hex(char *out, struct slice bytes);
MUST_CHECK int text_from_hex(struct slice hex, uint8_t *out, size_t size);

/* Suggests a correction for a mistyped word: offer every candidate, then read `best`. */
struct suggestion {
    struct slice typed;
    const char *best; /* NULL until a candidate is close enough */
    size_t distance;
};

void suggestion_offer(struct suggestion *suggestion, const char *candidate);
