#include "supervisor/state/reservations.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "lib/base/file.h"
#include "lib/base/text.h"

int reservation_file_open(struct reservation_file *file, const struct memory_files *memory_files,
                          int inherited, struct error *error)
{
    CLEANUP(fd_close)
    int fd = inherited >= 0 ? inherited
                            : openat(memory_files->directory, RESERVATIONS_FILE,
                                     O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    char path[32];

    if (reservations_allocate(fd) < 0) {
        fd_close(&fd);
        fd = memfd_create(RESERVATIONS_FILE, MFD_CLOEXEC);
    }
    TEXT_FORMAT(path, "/proc/self/fd/%d", fd);

    int status = reservations_allocate(fd);
    if (status == 0)
        status = reservations_map(&file->table, fd);
    if (status == 0 && (file->read_only = open(path, O_RDONLY | O_CLOEXEC)) < 0)
        status = errno_code();
    file->writable = fd_take(&fd);
    return status < 0 ? FAIL_CAUSE(error, status, "cannot make the table of promised room") : 0;
}
