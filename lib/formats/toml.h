/*
 * Parses as much of TOML 1.0 as lockfiles and package clients' settings need, into JSON values.
 * Numbers, booleans and dates stay as strings. Debian has no C library for TOML.
 */
#pragma once

#include "lib/base/error.h"
#include "lib/formats/json.h"

/* Each table that has a [header] gets a member with this name, holding the header's line number. */
#define TOML_LINE "\nline"

/* The caller owns `*root`. An error message starts with "source:line: ". */
MUST_CHECK int toml_parse(struct slice text, const char *source, json_t **root,
                          struct error *error);

/* Returns the line of a table's header, or 1 for an inline table. */
static inline unsigned toml_line(const json_t *table)
{
    return (unsigned)MAX(json_count(table, TOML_LINE), 1U);
}
