/*
 * Text, tables and JSON for the terminal. Always print text from the gateway or a guest with
 * print_text(), which removes control characters.
 */
#pragma once

#include <stdio.h>

#include "lib/formats/json.h"

enum text_colour {
    COLOUR_NONE,
    COLOUR_GOOD,
    COLOUR_BAD,
    COLOUR_WARNING,
    COLOUR_FAINT,
};

/* Replaces unprintable characters with '?', and pads to `width`. Uses colour only on a terminal. */
void print_text(FILE *to, enum text_colour colour, size_t width, const char *text);

void print_json(const json_t *value);

/*
 * Both replace members with strings for display. The first formats the members named in the
 * space-separated `keys` as sizes. The second formats every number.
 */
void format_sizes(json_t *object, const char *keys);
void format_numbers(json_t *object);

/* Returns a timestamp member as a new string, without the fraction of a second. */
json_t *format_time(const json_t *object, const char *key);

/* Prints a line for each of the space-separated keys whose member is a string. */
void print_members(const json_t *object, const char *keys);

/* Prints an array of rows. Each row is an array of strings, and the first is the heading. */
void print_table(const json_t *rows);

/* Prints an array of objects as a table, with a column for each of the space-separated keys. */
void print_columns(const json_t *objects, const char *keys);

/* Prints a line on stderr, after "postern: ". */
void print_note(const char *text);

/* Prints each string of an array on stderr as a warning. */
void print_warnings(const json_t *warnings);

/* Prints progress on stderr. On a terminal each call rewrites one line, and "" clears it. */
void print_progress(const char *text);
