#include "microvm/keeper/disk_stall.h"

#include <fcntl.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"

enum {
    STALL_MS = 1000
};

bool disk_is_stalled(void)
{
    const uint64_t began_ms = clock_now_ms();
    CLEANUP(fd_close) int probe = open("probe", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

    ignore_result(write(probe, "", 1));
    fsync(probe);
    return clock_now_ms() - began_ms >= STALL_MS;
}
