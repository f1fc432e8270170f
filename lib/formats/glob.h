/* Star patterns, as in package names and the segments of a path rule. */
#pragma once

#include "lib/base/slice.h"

/* A star matches any text, including none. No other character is special. Never recurses. */
bool glob_matches(struct slice glob, struct slice text);
