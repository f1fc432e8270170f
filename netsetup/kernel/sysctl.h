/* The settings under /proc/sys/net, which belong to the calling thread's network namespace. */
#pragma once

#include "lib/base/error.h"

struct sysctl_setting {
    const char *path, *value;
    bool optional; /* its module may not be loaded */
};

MUST_CHECK int sysctl_apply(const struct sysctl_setting *settings, size_t count);
