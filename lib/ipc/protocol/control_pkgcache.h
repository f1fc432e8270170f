/*
 * The operator's admin tasks for the package cache. control passes pkgcache a socket for each,
 * and writes one line of JSON to it, {"command": NAME, "options": {...}}, and then any upload.
 * pkgcache answers in frames: a type byte, a four-byte length, and the data.
 */
#pragma once

#include "lib/base/macros.h"

#define CONTROL_PKGCACHE_MESSAGES(MESSAGE)                                                         \
    /* Descriptor: the task's socket. */                                                           \
    MESSAGE(MESSAGE_ADMIN_TASK, FROM_CONTROL, none)

#define ADMIN_TASK_FRAME_MAX (4 * MIB)

enum admin_task_frame {
    ADMIN_TASK_OUTPUT,
    ADMIN_TASK_END,
    ADMIN_TASK_REFUSED, /* these two carry a message, and also end the stream */
    ADMIN_TASK_FAILED,
};
