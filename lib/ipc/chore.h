/*
 * The socket on which control has pkgcache do one of the operator's chores. control writes a line
 * of JSON, {"chore": NAME, "wishes": {...}}, and then any upload. pkgcache answers in frames: one
 * of these bytes, a length of four, and that many more.
 */
#pragma once

#include "lib/base/macros.h"

#define CHORE_FRAME_MAX (4 * MIB)

enum chore_frame {
    CHORE_OUTPUT,
    CHORE_END,
    CHORE_REFUSED, /* these two have a text, and are the last too */
    CHORE_FAILED,
};
