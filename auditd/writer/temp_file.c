#include "auditd/writer/temp_file.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

int log_temp_file_open(int directory, const char *temp_name)
{
    const int fd = openat(directory, temp_name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0640);
    return fd < 0 ? errno_code() : fd;
}

int log_temp_file_finish(int directory, int fd, const char *temp_name, const char *name, int status)
{
    if (status == 0 && (fsync(fd) < 0 || renameat(directory, temp_name, directory, name) < 0 ||
                        fsync(directory) < 0))
        status = errno_code();
    if (status < 0)
        unlinkat(directory, temp_name, 0);
    return status;
}
