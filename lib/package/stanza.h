/* Debian's control format (deb822), as in Release, Packages, Sources and apt's own settings. */
#pragma once

#include "lib/base/slice.h"

/* Takes the next paragraph off `rest`. */
bool stanza_next(struct slice *rest, struct slice *stanza);

/* A field's value with its continuation lines, trimmed. Empty if the field is missing. */
struct slice stanza_field(struct slice stanza, const char *name);
