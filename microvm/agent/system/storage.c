#include "microvm/agent/system/storage.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/files/path.h"
#include "microvm/agent/system/account.h"
#include "microvm/agent/system/devices.h"
#include "microvm/agent/system/process_tree.h"
#include "microvm/protocol/agent_environment.h"

#define NEARLY_FULL (2 * MIB)
#define WRITEBACK_CENTISECONDS "500"

/* The order of the disks, for a VMM that gives them no serials. */
enum {
    ORDER_IMAGE,
    ORDER_DISK,
    ORDER_VOLUMES,
};

static int mount_at(const char *source, const char *target, const char *type, unsigned long flags,
                    const char *options, struct error *error)
{
    mkdir(target, 0755);
    return mount(source, target, type, flags, options) < 0
               ? FAIL_ERRNO(error, "cannot mount %s at %s", source, target)
               : 0;
}

int storage_mount_kernel_filesystems(struct error *error)
{
    if (mount_at("dev", "/dev", "devtmpfs", MS_NOSUID, "mode=755", error) < 0 ||
        mount_at("proc", "/proc", "proc", MS_NOSUID, NULL, error) < 0 ||
        mount_at("sys", "/sys", "sysfs", MS_NOSUID, NULL, error) < 0)
        return -EIO;
    return 0;
}

static int find_disk(const struct guest_system *system, const char *serial, unsigned position,
                     char path[DEVICE_PATH_MAX], struct error *error)
{
    return devices_find_disk(system->host == UNDER_QEMU ? serial : NULL, position, path, error);
}

static int open_reserved_blocks(const char *device)
{
    char path[PATH_MAX];

    TEXT_FORMAT(path, EXT4_RESERVED_BLOCKS_FILE, basename(device));
    return open(path, O_RDWR | O_CLOEXEC);
}

/*
 * dpkg renames directories of the image, which needs redirect_dir. Guests of a format 1 snapshot
 * use a volatile overlay, whose "incompat" marker would stop a rescue VM from mounting it again.
 */
static int enter_root(struct guest_system *system, struct error *error)
{
    char image[DEVICE_PATH_MAX], disk[DEVICE_PATH_MAX];

    if (find_disk(system, AGENT_IMAGE_SERIAL, ORDER_IMAGE, image, error) < 0 ||
        find_disk(system, AGENT_DISK_SERIAL, ORDER_DISK, disk, error) < 0 ||
        mount_at(image, "/image", "ext4", MS_RDONLY, NULL, error) < 0 ||
        mount_at(disk, "/disk", "ext4", MS_NOATIME, WRITABLE_DISK_OPTIONS, error) < 0)
        return -EIO;
    disk_limits_add_root(&system->disks, directory_open(AT_FDCWD, "/disk"),
                         open_reserved_blocks(disk));
    mkdir("/disk/upper", 0755);
    mkdir("/disk/work", 0755);
    ignore_result(directory_remove(AT_FDCWD, "/disk/work/work/incompat"));
    if (mount_at("root", "/next", "overlay", MS_NOATIME,
                 "lowerdir=/image,upperdir=/disk/upper,workdir=/disk/work,redirect_dir=on",
                 error) < 0)
        return -EIO;
    if (chdir("/next") < 0 || mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0 ||
        chdir("/") < 0)
        return FAIL_ERRNO(error, "cannot enter the root file system");
    return 0;
}

static int populate_root(struct error *error)
{
    static const char *const links[][2] = {
        {"/proc/self/fd", "/dev/fd"},
        {"/proc/self/fd/0", "/dev/stdin"},
        {"/proc/self/fd/1", "/dev/stdout"},
        {"/proc/self/fd/2", "/dev/stderr"},
    };

    if (storage_mount_kernel_filesystems(error) < 0 ||
        mount_at("pts", "/dev/pts", "devpts", MS_NOSUID, "gid=5,mode=620,ptmxmode=666", error) <
            0 ||
        mount_at("shm", "/dev/shm", "tmpfs", MS_NOSUID | MS_NODEV, "mode=1777", error) < 0 ||
        mount_at("cgroup", CGROUP_MOUNT, "cgroup2", MS_NOSUID, "favordynmods", error) < 0)
        return -EIO;
    for (size_t i = 0; i < ARRAY_SIZE(links); i++)
        if (symlink(links[i][0], links[i][1]) < 0)
            return FAIL_ERRNO(error, "cannot make %s", links[i][1]);
    return 0;
}

int storage_mount_root(struct guest_system *system, struct error *error)
{
    return enter_root(system, error) < 0 ? -EIO : populate_root(error);
}

void storage_shorten_writeback(void)
{
    ignore_result(file_write(AT_FDCWD, "/proc/sys/vm/dirty_expire_centisecs",
                             SLICE(WRITEBACK_CENTISECONDS), 0));
}

/* Opens the directory `target`. Missing components are created and given to the default user. */
static int make_mount_point(struct slice target, char path[PATH_MAX], struct error *error)
{
    const struct guest_account user = account_find_default();
    CLEANUP(fd_close) int root = directory_open(AT_FDCWD, "/");
    int made = path_make_directories(root, slice_skip(target, 1), user.uid, user.gid);

    text_copy(path, PATH_MAX, target);
    if (made == -ELOOP)
        made = directory_make(AT_FDCWD, path, 0755);
    return made < 0 ? FAIL_CAUSE(error, made, "cannot make %s", path) : made;
}

int storage_attach_volume(struct guest_system *system, struct cursor *payload, struct error *error)
{
    const unsigned number = cursor_u8(payload) % VOLUMES_MAX;
    char path[PATH_MAX], serial[16], device[DEVICE_PATH_MAX];
    CLEANUP(fd_close) int target = make_mount_point(cursor_prefixed(payload, 4), path, error);

    TEXT_FORMAT(serial, AGENT_VOLUME_SERIAL "%u", number);
    if (target < 0 ||
        (system->host != UNDER_BUBBLEWRAP &&
         (find_disk(system, serial, ORDER_VOLUMES + number, device, error) < 0 ||
          mount_at(device, path, "ext4", MS_NOATIME, WRITABLE_DISK_OPTIONS, error) < 0)))
        return -EIO;

    const int volume = system->volumes[number] = directory_open(AT_FDCWD, path);
    const struct guest_account user = account_find_default();
    disk_limits_add_volume(&system->disks, number, fd_duplicate(volume),
                           system->host == UNDER_BUBBLEWRAP ? AGENT_VOLUME_SETTING_FDS + (int)number
                                                            : open_reserved_blocks(device));
    /* Only a new volume has lost+found. */
    if (unlinkat(volume, "lost+found", AT_REMOVEDIR) == 0 && fchown(volume, user.uid, user.gid) < 0)
        return FAIL_ERRNO(error, "cannot give %s to the user", path);
    return 0;
}

int storage_attach_mount(struct guest_system *system, struct cursor *payload, struct error *error)
{
    const unsigned number = cursor_u8(payload) % MOUNTS_MAX;
    char path[PATH_MAX], source[64];
    CLEANUP(fd_close) int target = make_mount_point(cursor_prefixed(payload, 4), path, error);
    CLEANUP(fd_close) int parent = directory_make(AT_FDCWD, AGENT_PRIVATE_DIRECTORY, 0700);

    TEXT_FORMAT(source, AGENT_PRIVATE_DIRECTORY "/%u", number);
    system->mounts[number] = directory_make(AT_FDCWD, source, 0755);
    if (target < 0)
        return target;
    if (parent < 0 || system->mounts[number] < 0 ||
        (system->host != UNDER_BUBBLEWRAP &&
         (mount(source, path, NULL, MS_BIND, NULL) < 0 ||
          mount(NULL, path, NULL, MS_BIND | MS_REMOUNT | MS_RDONLY, NULL) < 0)))
        return FAIL_ERRNO(error, "cannot mount %s", path);
    return 0;
}

void storage_close_writable_mounts(struct guest_system *system)
{
    for (size_t i = 0; i < MOUNTS_MAX; i++)
        fd_close(&system->mounts[i]);
}

/*
 * Syncs the disk itself and not "/", because an overlay hides the write errors of the disk below.
 */
bool storage_sync_root(const struct guest_system *system)
{
    return syncfs(system->disks.root.file) == 0;
}

bool storage_sync_volumes(const struct guest_system *system)
{
    bool is_synced = true;

    for (size_t i = 0; i < VOLUMES_MAX; i++)
        if (system->volumes[i] >= 0)
            is_synced &= syncfs(system->volumes[i]) == 0;
    return is_synced;
}

/* ext4 turns read-only if the host had no space for its journal. */
static bool filesystem_is_full(const struct statvfs *info)
{
    return (uint64_t)info->f_bavail * info->f_frsize < NEARLY_FULL || info->f_favail == 0 ||
           (info->f_flag & ST_RDONLY);
}

bool storage_is_full(const struct guest_system *system)
{
    struct statvfs info;

    for (size_t i = 0; i < VOLUMES_MAX; i++)
        if (fstatvfs(system->volumes[i], &info) == 0 && filesystem_is_full(&info))
            return true;
    return fstatvfs(system->disks.root.file, &info) == 0 && filesystem_is_full(&info);
}

static unsigned percent_used(const struct statvfs *info)
{
    const uint64_t used = info->f_blocks - info->f_bfree;
    return (unsigned)(100 * used / MAX(used + info->f_bavail, 1U));
}

unsigned storage_measure_use(const struct guest_system *system)
{
    struct statvfs info;
    unsigned fullest = statvfs("/", &info) == 0 ? percent_used(&info) : 0;

    for (size_t i = 0; i < VOLUMES_MAX; i++)
        if (fstatvfs(system->volumes[i], &info) == 0)
            fullest = MAX(fullest, percent_used(&info));
    return fullest;
}
