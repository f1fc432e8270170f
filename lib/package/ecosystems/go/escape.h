/* A module proxy's paths write a capital as "!" and the small letter. */
#pragma once

#include "lib/package/ecosystem.h"

/* These return false for text that is invalid or too long. */
bool go_escape(struct slice text, struct package_name *escaped);
bool go_unescape(struct slice escaped, struct package_name *text);
