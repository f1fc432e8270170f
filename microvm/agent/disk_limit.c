#include "microvm/agent/disk_limit.h"

#include <inttypes.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/text.h"

void disk_limits_init(struct disk_limits *limits)
{
    *limits = (struct disk_limits){.root = {.file = -1, .setting = -1}};
    for (size_t i = 0; i < VOLUMES_MAX; i++)
        limits->volumes[i] = limits->root;
}

/* It includes what is cached and not yet written, which the host cannot see. */
static uint64_t measure_growth(const struct limited_disk *disk)
{
    struct statvfs facts;

    if (fstatvfs(disk->file, &facts) < 0)
        return 0;

    const uint64_t used = (facts.f_blocks - facts.f_bfree) * facts.f_frsize;
    return used - MIN(disk->used_at_start, used);
}

static struct limited_disk describe(int file, int setting)
{
    const uint64_t reserved = fd_read_counter(setting, "");

    return (struct limited_disk){file, setting, reserved, reserved, .used_at_start = 0};
}

void disk_limits_add_root(struct disk_limits *limits, int file, int setting)
{
    limits->root = describe(file, setting);
}

void disk_limits_add_volume(struct disk_limits *limits, unsigned number, int file, int setting)
{
    struct limited_disk *volume = &limits->volumes[number];

    *volume = describe(file, setting);
    volume->used_at_start = measure_growth(volume);
}

/* Returns whether that is less than it has free. If the setting fails, the keeper's limit holds. */
static bool leave_free(struct limited_disk *disk, uint64_t size)
{
    struct statvfs facts;
    char text[24];

    if (fstatvfs(disk->file, &facts) < 0)
        return false;

    const uint64_t excess = facts.f_bfree - MIN(size / facts.f_frsize, facts.f_bfree);
    const uint64_t reserved = MAX(excess, disk->reserved_by_default);
    TEXT_FORMAT(text, "%" PRIu64, reserved);
    if (reserved != disk->reserved && pwrite(disk->setting, text, strlen(text), 0) > 0)
        disk->reserved = reserved;
    return excess > disk->reserved_by_default;
}

void disk_limits_apply(struct disk_limits *limits, struct cursor *payload)
{
    const uint64_t root_max = cursor_integer(payload, 8);
    uint64_t volumes_left = cursor_integer(payload, 8);

    limits->is_short =
        leave_free(&limits->root, root_max - MIN(measure_growth(&limits->root), root_max));
    for (size_t i = 0; i < VOLUMES_MAX; i++)
        volumes_left -= MIN(measure_growth(&limits->volumes[i]), volumes_left);
    for (size_t i = 0; i < VOLUMES_MAX; i++)
        limits->is_short |= leave_free(&limits->volumes[i], volumes_left);
}
