/*
 * Parses Debian's control format (deb822), as used by Release, Packages, Sources and apt's
 * settings.
 */
#pragma once

#include "lib/base/slice.h"

/* Takes the next paragraph off `rest`. */
bool stanza_next(struct slice *rest, struct slice *stanza);

/*
 * Returns a field's trimmed value with its continuation lines, or an empty slice if the field is
 * missing.
 */
struct slice stanza_field(struct slice stanza, const char *name);
