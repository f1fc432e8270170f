/* A record as an event of OCSF 1.8. The record itself goes along, whole, as `unmapped`. */
#pragma once

#include "lib/audit/line.h"

/* One JSON object, with no line end. */
void ocsf_write(const struct line *line, struct buffer *out);
