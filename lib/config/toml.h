/*
 * TOML 1.0, as far as lockfiles and clients' settings need it, read into JSON values. Numbers,
 * booleans and dates stay as text. Debian packages no C library for it.
 */
#pragma once

#include "lib/base/error.h"
#include "lib/base/json.h"

/* The member that each table with a header gains: the number of that line. */
#define TOML_LINE "\nline"

/* An error starts with "source:line: ". */
MUST_CHECK int toml_parse(struct slice text, const char *source, json_t **root,
                          struct error *error);
