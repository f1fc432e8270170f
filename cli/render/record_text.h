/* Records in words. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/json.h"

/* One aligned line on stdout. */
void story_print(const json_t *record);

/* What a record is about: a package, a URL, a host and port. */
void story_add_subject(const json_t *record, struct buffer *out);

/* What waits for approval, and the command that would give it. */
void story_add_question(const json_t *record, struct buffer *out);

/* What was denied, why, and the flag that would allow it. */
void story_add_denial(const json_t *record, struct buffer *out);
