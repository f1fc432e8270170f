#include "supervisor/sandboxes/usage.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/confine/cgroup.h"
#include "lib/worker/tally.h"
#include "supervisor/state/directory.h"
#include "supervisor/state/memory_files.h"

struct usage usage_measure(const struct supervisor *supervisor, const char *id)
{
    CLEANUP(fd_close) int sandboxes = state_open_home(supervisor, ROLE_KEEPER);
    CLEANUP(fd_close) int home = directory_open(sandboxes, id);
    CLEANUP(fd_close) int tally = memory_files_open_tally(supervisor, id, home);
    CLEANUP(fd_close) int base = openat(home, KEEPER_DISK_BASE, O_RDONLY | O_CLOEXEC);
    struct usage usage = {0};
    struct stat disk;

    ignore_result(
        pread(tally, &usage.uploaded, sizeof(uint64_t), offsetof(struct tally_file, uploaded)));
    ignore_result(
        pread(tally, &usage.downloaded, sizeof(uint64_t), offsetof(struct tally_file, downloaded)));
    if (base < 0 || fstatat(home, KEEPER_DISK, &disk, 0) < 0)
        return usage;

    const uint64_t before = fd_read_counter(base, ""), now = (uint64_t)disk.st_blocks * S_BLKSIZE;
    usage.disk_written = now - MIN(before, now);
    cgroup_measure(home, &usage.cpu_us, &usage.memory_peak);
    return usage;
}
