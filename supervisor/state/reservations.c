#include "supervisor/state/reservations.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "lib/base/file.h"
#include "lib/base/text.h"

int supervisor_open_promises(struct supervisor *supervisor, struct error *error)
{
    CLEANUP(fd_close)
    int fd =
        openat(supervisor->memory_directory, PROMISES_FILE, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    char path[32];

    if (promises_allocate(fd) < 0) {
        fd_close(&fd);
        fd = memfd_create(PROMISES_FILE, MFD_CLOEXEC);
    }
    TEXT_FORMAT(path, "/proc/self/fd/%d", fd);

    int status = promises_allocate(fd);
    if (status == 0)
        status = promises_map(&supervisor->promises, fd);
    if (status == 0 && (supervisor->promises_to_read = open(path, O_RDONLY | O_CLOEXEC)) < 0)
        status = errno_code();
    supervisor->promises_to_write = fd_take(&fd);
    return status < 0 ? FAIL_CAUSE(error, status, "cannot make the table of promised room") : 0;
}
