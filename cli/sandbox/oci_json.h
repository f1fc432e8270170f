/*
 * Reads and writes the JSON of an OCI config. It has unsigned 64-bit numbers, such as an unlimited
 * rlimit, which jansson refuses. In memory such a number is a string of a NUL and the digits.
 */
#pragma once

#include "lib/formats/json.h"

#define OCI_JSON_MAX (16 * MIB)

/* Returns NULL if the text is not JSON. */
json_t *oci_json_parse(struct slice text);
/* Sets `out->failed` on failure. */
void oci_json_write(const json_t *value, struct buffer *out);
