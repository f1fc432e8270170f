/* Converts a log line to an OCSF 1.8 event. The original record is included as `unmapped`. */
#pragma once

#include "lib/audit/log/line.h"

/* Appends one JSON object, with no newline. */
void ocsf_write(const struct line *line, struct buffer *out);
