#include "lib/storage/space.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "lib/formats/units.h"

#define RESERVE_MIN (32 * MIB)
#define RESERVE_MAX (512 * MIB)
#define LOW_MIN GIB
#define LOW_MAX (10 * GIB)
#define UNKNOWN_SIZE (GIB * GIB)

enum {
    RESERVE_PERCENT = 2,
    LOW_PERCENT = 10,
};

struct disk_space space_measure(int fd)
{
    struct disk_space space = {.size = UNKNOWN_SIZE, .free = UNKNOWN_SIZE};
    struct statfs info;

    if (fstatfs(fd, &info) == 0 && info.f_blocks > 0) {
        space.size = info.f_blocks * (uint64_t)info.f_frsize;
        space.free = info.f_bavail * (uint64_t)info.f_frsize;
    }
    space.reserve = MIN(MAX(space.size / 100 * RESERVE_PERCENT, RESERVE_MIN), RESERVE_MAX);
    space.available = space.free - MIN(space.reserve, space.free);
    return space;
}

uint64_t space_share(const struct disk_space *space, uint64_t held)
{
    return (held + space->available) / 4 * 3;
}

int space_check_share(const struct disk_space *space, const char *consumer, uint64_t size,
                      struct error *error)
{
    if (size <= space_share(space, 0))
        return 0;
    return FAIL(error, -EDQUOT, "%s may take %s, and the gateway's disk can spare %s", consumer,
                units_format_size(size).text, units_format_size(space_share(space, 0)).text);
}

bool space_is_low(const struct disk_space *space)
{
    const uint64_t threshold = MIN(MAX(space->size / 100 * LOW_PERCENT, LOW_MIN), LOW_MAX);

    return space->available < MIN(threshold, space->size / 2);
}

uint64_t space_used_by(int directory, const char *path)
{
    struct stat info;

    if (fstatat(directory, path, &info, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW) < 0)
        return 0;
    return (uint64_t)info.st_blocks * S_BLKSIZE;
}

int space_preallocate(int fd, uint64_t size)
{
    if (fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, (off_t)size) == 0 || errno == EOPNOTSUPP)
        return 0;
    return errno_code();
}
