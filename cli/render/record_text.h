/* Records in words. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/json.h"

/* One aligned line on stdout. */
void record_text_print(const json_t *record);

/* What a record is about: a package, a URL, a host and port. */
void record_text_add_subject(const json_t *record, struct buffer *out);

/* What waits for approval, and the command that would give it. */
void record_text_add_approval(const json_t *record, struct buffer *out);

/* What was denied, why, and the flag that would allow it. */
void record_text_add_denial(const json_t *record, struct buffer *out);
