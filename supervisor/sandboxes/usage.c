#include "supervisor/sandboxes/usage.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/confine/cgroup.h"
#include "lib/ipc/protocol/keeper.h"
#include "lib/worker/counters.h"

struct usage usage_measure(const struct state_directory *state,
                           const struct memory_files *memory_files, const char *id)
{
    CLEANUP(fd_close) int home = state_open_sandbox(state, id);
    CLEANUP(fd_close) int counters = memory_files_open_counters(memory_files, id, home);
    CLEANUP(fd_close) int base = openat(home, KEEPER_DISK_BASE, O_RDONLY | O_CLOEXEC);
    struct usage usage = {0};
    struct stat disk;

    ignore_result(pread(counters, &usage.uploaded, sizeof(uint64_t),
                        offsetof(struct counters_file, uploaded)));
    ignore_result(pread(counters, &usage.downloaded, sizeof(uint64_t),
                        offsetof(struct counters_file, downloaded)));
    if (base < 0 || fstatat(home, KEEPER_DISK, &disk, 0) < 0) /* not a launched sandbox */
        return usage;

    const uint64_t before = fd_read_counter(base, ""), now = (uint64_t)disk.st_blocks * S_BLKSIZE;
    usage.disk_written = now - MIN(before, now);
    cgroup_read_usage(home, &usage.cpu_us, &usage.memory_peak);
    return usage;
}
