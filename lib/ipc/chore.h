/*
 * The socket protocol for the operator's admin tasks, between control and pkgcache. control writes
 * one line of JSON, {"chore": NAME, "wishes": {...}}, and then any upload. pkgcache answers in
 * frames: a type byte, a four-byte length, and the data.
 */
#pragma once

#include "lib/base/macros.h"

#define CHORE_FRAME_MAX (4 * MIB)

enum chore_frame {
    CHORE_OUTPUT,
    CHORE_END,
    CHORE_REFUSED, /* these two carry a message, and also end the stream */
    CHORE_FAILED,
};
