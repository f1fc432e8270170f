/*
 * The operator's admin tasks for the package cache. control passes pkgcache a socket for each,
 * and writes one line of JSON to it, {"command": NAME, "options": {...}}, and then any upload.
 * pkgcache answers in frames: a type byte, a four-byte length, and the data.
 */
#pragma once

#include "lib/base/macros.h"

#define CONTROL_PKGCACHE_MESSAGES(MESSAGE)                                                         \
    /* Descriptor: the task's socket. */                                                           \
    MESSAGE(MESSAGE_CHORE, FROM_CONTROL, none)

#define CHORE_FRAME_MAX (4 * MIB)

enum chore_frame {
    CHORE_OUTPUT,
    CHORE_END,
    CHORE_REFUSED, /* these two carry a message, and also end the stream */
    CHORE_FAILED,
};
