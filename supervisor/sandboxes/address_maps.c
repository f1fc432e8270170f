#include "supervisor/sandboxes/address_maps.h"

#include <fcntl.h>
#include <unistd.h>

#include "lib/base/file.h"

#define MAP_SIZE_MAX ((off_t)(4 * MIB))

void address_map_save_to_snapshot(const struct state_directory *state, const char *id, int file)
{
    CLEANUP(fd_close) int maps = state_open_home(state, ROLE_DNSD);
    CLEANUP(fd_close) int map = openat(maps, id, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);

    if (map >= 0 && lseek(map, 0, SEEK_END) <= MAP_SIZE_MAX)
        ignore_result(fd_copy(map, file));
}

void address_map_restore_from_snapshot(const struct state_directory *state, const char *id,
                                       int file)
{
    const off_t size = lseek(file, 0, SEEK_END);
    const uid_t owner = state_owner_for(state, ROLE_DNSD);

    if (size <= 0 || size > MAP_SIZE_MAX)
        return;

    CLEANUP(fd_close) int maps = state_open_home(state, ROLE_DNSD);
    CLEANUP(fd_close) int map = openat(maps, id, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0640);
    if (fchown(map, owner, owner) < 0 || posix_fallocate(map, 0, size) != 0 ||
        fd_copy(file, map) < 0)
        unlinkat(maps, id, 0);
}
