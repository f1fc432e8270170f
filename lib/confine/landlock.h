/* Limits the files that this process and its children can open. */
#pragma once

#include "lib/base/error.h"

enum grant_kind {
    GRANT_READ,
    GRANT_RUN,   /* and read */
    GRANT_WRITE, /* and read, make and remove */
};

struct grant {
    int fd; /* a file, or a directory with all below it */
    enum grant_kind kind;
};

/* The kernel's Landlock version, or 0 if it has none. */
int landlock_version(void);

/* Does nothing on a kernel without Landlock; `postern doctor` reports that. */
MUST_CHECK int landlock_allow_only(const struct grant *grants, size_t count, struct error *error);
