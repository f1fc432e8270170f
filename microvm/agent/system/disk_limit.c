#include "microvm/agent/system/disk_limit.h"

#include <inttypes.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/text.h"

void disk_limits_init(struct guest_disk_limits *limits)
{
    *limits = (struct guest_disk_limits){.root = {.file = -1, .setting = -1}};
    for (size_t i = 0; i < VOLUMES_MAX; i++)
        limits->volumes[i] = limits->root;
}

/* In bytes. Data in the page cache counts as used here, although the host cannot see it yet. */
struct guest_disk_use {
    uint64_t growth, free, block_size;
};

static struct guest_disk_use measure(const struct limited_disk *disk)
{
    struct statvfs info;

    if (fstatvfs(disk->file, &info) < 0)
        return (struct guest_disk_use){.block_size = 1};

    const uint64_t used = (info.f_blocks - info.f_bfree) * info.f_frsize;
    return (struct guest_disk_use){used - MIN(disk->used_at_start, used),
                                   info.f_bfree * info.f_frsize, info.f_frsize};
}

static struct limited_disk limited_disk_new(int file, int setting)
{
    const uint64_t reserved = fd_read_counter(setting, "");

    return (struct limited_disk){file, setting, reserved, reserved, .used_at_start = 0};
}

void disk_limits_add_root(struct guest_disk_limits *limits, int file, int setting)
{
    limits->root = limited_disk_new(file, setting);
}

void disk_limits_add_volume(struct guest_disk_limits *limits, unsigned number, int file,
                            int setting)
{
    struct limited_disk *volume = &limits->volumes[number];

    *volume = limited_disk_new(file, setting);
    volume->used_at_start = measure(volume).growth;
}

/*
 * Reserves blocks so that `size` bytes stay free. Returns whether that restricts the file system.
 * If sysfs refuses the value, the keeper still stops a guest that overruns.
 */
static bool set_free_space(struct limited_disk *disk, const struct guest_disk_use *use,
                           uint64_t size)
{
    const uint64_t excess = (use->free - size) / use->block_size;
    const uint64_t reserved = MAX(excess, disk->reserved_by_default);
    char text[24];

    TEXT_FORMAT(text, "%" PRIu64, reserved);
    if (reserved != disk->reserved && pwrite(disk->setting, text, strlen(text), 0) > 0)
        disk->reserved = reserved;
    return excess > disk->reserved_by_default;
}

/* Caps the largest sizes at a common level, so that the sizes and `used` total at most `max`. */
static void cap_fairly(uint64_t *sizes, size_t count, uint64_t used, uint64_t max)
{
    const uint64_t total = max - MIN(used, max);
    uint64_t level = total / count;

    /* Sizes below the level leave a surplus, which raises the level for the others. */
    for (size_t round = 0; round < count; round++) {
        uint64_t left = total;
        size_t above = 0;
        for (size_t i = 0; i < count; i++) {
            above += sizes[i] > level;
            left -= sizes[i] > level ? 0 : sizes[i];
        }
        if (above > 0)
            level = left / above;
    }
    for (size_t i = 0; i < count; i++)
        sizes[i] = MIN(sizes[i], level);
}

uint64_t disk_limits_apply(struct guest_disk_limits *limits, struct slice payload)
{
    struct cursor cursor = cursor_over(payload);
    const uint64_t total_max = cursor_integer(&cursor, 8);
    const uint64_t root_max = cursor_integer(&cursor, 8);
    const uint64_t volume_growth_max = cursor_integer(&cursor, 8);
    /* Index 0 is the root, and the volumes follow. */
    struct limited_disk *disks[1 + VOLUMES_MAX];
    struct guest_disk_use uses[1 + VOLUMES_MAX];
    uint64_t allowed[1 + VOLUMES_MAX], total = 0;

    for (size_t i = 0; i < ARRAY_SIZE(disks); i++) {
        disks[i] = i == 0 ? &limits->root : &limits->volumes[i - 1];
        uses[i] = measure(disks[i]);
        allowed[i] = uses[i].free;
        total += uses[i].growth;
    }
    cap_fairly(allowed, 1, uses[0].growth, root_max);
    cap_fairly(allowed + 1, VOLUMES_MAX, total - uses[0].growth, volume_growth_max);
    cap_fairly(allowed, ARRAY_SIZE(allowed), total, total_max);

    limits->host_lacks_space = false;
    for (size_t i = 0; i < ARRAY_SIZE(disks); i++)
        limits->host_lacks_space |= set_free_space(disks[i], &uses[i], allowed[i]);
    return total;
}
