/* Uses Landlock to limit the files that this process and its children can open. */
#pragma once

#include "lib/base/error.h"

enum landlock_access {
    GRANT_READ,
    GRANT_EXECUTE, /* read and execute */
    GRANT_WRITE,   /* read, write, create and remove */
};

struct landlock_grant {
    int fd; /* a file, or a directory and everything below it */
    enum landlock_access kind;
};

/* The kernel's Landlock ABI version, or 0 if it has no Landlock. */
int landlock_version(void);

/*
 * Denies all access that is not granted. Does nothing on a kernel without Landlock, which `postern
 * doctor` reports.
 */
MUST_CHECK int landlock_allow_only(const struct landlock_grant *grants, size_t count,
                                   struct error *error);
