/* Formats audit records as text for people. The record_text_add_*() functions append to `out`. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/formats/json.h"

/* Prints a record as one aligned line on stdout. */
void record_text_print(const json_t *record);

/* Adds what the record is about: a package, a URL, or a host and port. */
void record_text_add_subject(const json_t *record, struct buffer *out);

/* Adds what is waiting for approval, and the command that approves it. */
void record_text_add_approval(const json_t *record, struct buffer *out);

/* Adds what was denied, why, and the flag that would allow it. */
void record_text_add_denial(const json_t *record, struct buffer *out);
