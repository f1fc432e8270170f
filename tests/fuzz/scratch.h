/* For a target whose parser reads files. run.py gives each run a TMPDIR, and removes it. */
#pragma once

#include <fcntl.h>
#include <limits.h>

#include "lib/base/file.h"
#include "lib/base/text.h"

static inline const char *scratch_path(void)
{
    static char path[PATH_MAX];

    if (!path[0]) {
        TEXT_FORMAT(path, "%s/fuzz-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
        INVARIANT(mkdtemp(path));
    }
    return path;
}

static inline int scratch_directory(void)
{
    static int directory = -1;

    if (directory < 0)
        directory = directory_open(AT_FDCWD, scratch_path());
    return directory;
}

/* With its parents. Returns a descriptor of it, to read and write. */
static inline int scratch_write(const char *name, struct slice contents)
{
    struct slice parent;
    char path[PATH_MAX];

    if (slice_cut_last(slice_of(name), '/', &parent, NULL) && TEXT_COPY(path, parent))
        fd_close(&(int){directory_make(scratch_directory(), path, 0700)});

    const int fd = openat(scratch_directory(), name, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    INVARIANT(fd >= 0 && fd_write_all(fd, contents) == 0);
    return fd;
}

static inline void scratch_put(const char *name, struct slice contents)
{
    fd_close(&(int){scratch_write(name, contents)});
}
