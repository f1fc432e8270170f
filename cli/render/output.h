/* What the commands print. Text from the gateway or a guest goes through print_text(). */
#pragma once

#include <stdio.h>

#include "lib/base/json.h"

enum text_colour {
    COLOUR_NONE,
    COLOUR_GOOD,
    COLOUR_BAD,
    COLOUR_WARNING,
    COLOUR_FAINT,
};

/* With '?' for what is not printable, padded to `width`, and coloured only on a terminal. */
void print_text(FILE *to, enum text_colour colour, size_t width, const char *text);

void print_json(const json_t *value);

/* For printing, turn members into text: those of these keys as sizes, or all that are numbers. */
void format_sizes(json_t *object, const char *keys);
void format_numbers(json_t *object);

/* A member that is a timestamp, as a new string without the fraction of its second. */
json_t *format_time(const json_t *object, const char *key);

/* A line for each of the space-separated keys whose member is a string. */
void print_members(const json_t *object, const char *keys);

/* Each row is an array of strings, and the first is the heading. */
void print_table(const json_t *rows);

/* A table of an array of objects, with a column for each of the space-separated keys. */
void print_columns(const json_t *objects, const char *keys);

/* A line on stderr, after "postern: ". */
void print_note(const char *text);

/* Each of an array of strings, on stderr. */
void print_warnings(const json_t *warnings);

/* On stderr. A terminal has one line that is rewritten, and that "" clears. */
void print_progress(const char *text);
