/*
 * Reads a struct that the supervisor passed to the keeper or the image builder as a sealed memfd.
 */
#pragma once

#include <unistd.h>

#include "lib/base/error.h"

MUST_CHECK static inline int sealed_read(int fd, void *object, size_t size, struct error *error)
{
    if (lseek(fd, 0, SEEK_END) != (off_t)size || pread(fd, object, size, 0) != (ssize_t)size)
        return FAIL(error, -EINVAL, "only a gateway of the same version can start this program");
    return 0;
}
