#include "microvm/keeper/backends/bubblewrap_mounts.h"

#include <fcntl.h>
#include <linux/loop.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/files/path.h"
#include "microvm/protocol/agent_environment.h"

#define MOUNT_POINT_DISK "stage/disk"
#define MOUNT_POINT_IMAGE "stage/image"

enum {
    LOOP_TRIES = 100, /* another process may take the free device first */
    LOOP_PATH_MAX = 32,
};

/* Attaches `file` to a loop device, which the kernel detaches when it is unmounted. */
static int open_loop(int file, bool is_read_only, char path[LOOP_PATH_MAX])
{
    CLEANUP(fd_close) int control = open("/dev/loop-control", O_RDWR | O_CLOEXEC);
    const struct loop_config config = {
        (uint32_t)file,
        .info = {.lo_flags = LO_FLAGS_AUTOCLEAR | (is_read_only ? LO_FLAGS_READ_ONLY : 0)}};

    for (int tries = 0, number;
         control >= 0 && tries < LOOP_TRIES && (number = ioctl(control, LOOP_CTL_GET_FREE)) >= 0;
         tries++) {
        text_format(path, LOOP_PATH_MAX, "/dev/loop%d", number);

        CLEANUP(fd_close) int device = open(path, O_RDWR | O_CLOEXEC);
        if (device >= 0 && ioctl(device, LOOP_CONFIGURE, &config) == 0)
            return fd_take(&device);
    }
    return errno_code();
}

/* Mounting is safe because the host formatted these file systems and no VM has had them. */
static int mount_file(int file, const char *target, unsigned long flags, const char *options,
                      char path[LOOP_PATH_MAX], struct error *error)
{
    CLEANUP(fd_close) int device = open_loop(file, flags & MS_RDONLY, path);
    CLEANUP(fd_close) int directory = directory_make(AT_FDCWD, target, 0755);

    if (device < 0)
        return FAIL_CAUSE(error, device, "process isolation needs a loop device");
    if (directory < 0)
        return FAIL_CAUSE(error, directory, "cannot make %s", target);
    return mount(path, target, "ext4", flags | MS_NOSUID | MS_NODEV | MS_NOATIME, options) < 0
               ? FAIL_ERRNO(error, "cannot mount %s", target)
               : 0;
}

/* Moves `fd` to descriptor `number`. If `fd` is not open, `number` stays /dev/null. */
static void pass_to_agent(int fd, int number)
{
    dup2(fd, number);
    fd_close(&fd);
}

static int mount_writable(const struct machine_config *machine, int file, const char *target,
                          int setting_number, struct error *error)
{
    char device[LOOP_PATH_MAX], setting[128];

    if (mount_file(file, target, 0, WRITABLE_DISK_OPTIONS, device, error) < 0)
        return -EIO;
    TEXT_FORMAT(setting, EXT4_RESERVED_BLOCKS_FILE, basename(device));
    if (!machine->spec->is_rescue)
        pass_to_agent(open(setting, O_RDWR | O_CLOEXEC), setting_number);
    return 0;
}

static int mount_volume(const struct machine_config *machine, unsigned number, const char *target,
                        struct error *error)
{
    return mount_writable(machine, machine->volumes[number], target,
                          AGENT_VOLUME_SETTING_FDS + (int)number, error);
}

static int mount_root(const struct machine_config *machine, struct error *error)
{
    const char *target = machine->image < 0 ? MOUNT_POINT_ROOT : MOUNT_POINT_DISK;
    char device[LOOP_PATH_MAX];

    if (mount_writable(machine, machine->disk, target, AGENT_DISK_SETTING_FD, error) < 0)
        return -EIO;
    /* The agent gets a file, because it could escape its root through a directory. */
    if (!machine->spec->is_rescue)
        pass_to_agent(open(target, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600), AGENT_DISK_FILE_FD);
    if (machine->image < 0)
        return 0;
    if (mount_file(machine->image, MOUNT_POINT_IMAGE, MS_RDONLY, NULL, device, error) < 0)
        return -EIO;
    mkdir(MOUNT_POINT_DISK "/upper", 0755);
    mkdir(MOUNT_POINT_DISK "/work", 0755);
    mkdir(MOUNT_POINT_ROOT, 0755);
    return mount("root", MOUNT_POINT_ROOT, "overlay", MS_NOSUID | MS_NODEV | MS_NOATIME,
                 "lowerdir=" MOUNT_POINT_IMAGE ",upperdir=" MOUNT_POINT_DISK
                 "/upper,workdir=" MOUNT_POINT_DISK "/work,redirect_dir=on") < 0
               ? FAIL_ERRNO(error, "cannot mount the image")
               : 0;
}

/* Follows no symbolic link, because the image is untrusted. */
static int make_directory(int root, const char *path, uid_t owner, mode_t mode, struct error *error)
{
    CLEANUP(fd_close) int target = path_make_directories(root, slice_of(path), (uid_t)-1, 0);

    if (target < 0 || fchown(target, owner, owner) < 0 || fchmod(target, mode) < 0)
        return FAIL_ERRNO(error, "cannot make /%s in the sandbox", path);
    return 0;
}

static int make_mount_point(int root, const char *path, uid_t owner, struct error *error)
{
    CLEANUP(fd_close)
    int target = path_make_directories(root, slice_skip(slice_of(path), 1), owner, owner);
    return target < 0 ? FAIL_CAUSE(error, target, "cannot make %s in the sandbox", path) : 0;
}

static int populate_root(const struct machine_config *machine, struct error *error)
{
    CLEANUP(fd_close) int root = directory_open(AT_FDCWD, MOUNT_POINT_ROOT);
    const struct keeper_launch_spec *spec = machine->spec;
    char path[64];

    unlinkat(root, "lost+found", AT_REMOVEDIR);
    if (make_directory(root, "", machine->uid, 0755, error) < 0 ||
        make_directory(root, "tmp", 0, 01777, error) < 0 ||
        make_directory(root, "var/tmp", 0, 01777, error) < 0 ||
        make_directory(root, "etc", machine->uid, 0755, error) < 0 ||
        make_directory(root, "etc/ssl", 0, 0755, error) < 0 ||
        make_directory(root, "proc", 0, 0555, error) < 0 ||
        make_directory(root, "dev", 0, 0755, error) < 0 ||
        make_directory(root, "home/user", machine->uid, 0755, error) < 0 ||
        make_directory(root, &AGENT_PRIVATE_DIRECTORY[1], 0, 0700, error) < 0)
        return -EIO;
    for (unsigned i = 0; i < spec->mount_count; i++)
        if (!TEXT_FORMAT(path, "%s/%u", &AGENT_PRIVATE_DIRECTORY[1], i) ||
            make_directory(root, path, machine->uid, 0755, error) < 0 ||
            make_mount_point(root, spec->mounts[i], machine->uid, error) < 0)
            return -EIO;
    for (unsigned i = 0; i < spec->volume_count; i++)
        if (!TEXT_FORMAT(path, MOUNT_POINT_VOLUME "%u", i) ||
            make_mount_point(root, spec->volumes[i].path, machine->uid, error) < 0 ||
            mount_volume(machine, i, path, error) < 0)
            return -EIO;
    return 0;
}

/* Follows no symbolic link. Does nothing if the guest has moved the mount point away. */
static int bind_in_root(int root, int source, const char *path, struct error *error)
{
    CLEANUP(fd_close)
    int target = path_open(root, slice_skip(slice_of(path), 1), O_PATH | O_DIRECTORY, 0);
    char from[32], to[32];

    TEXT_FORMAT(from, "/proc/self/fd/%d", source);
    TEXT_FORMAT(to, "/proc/self/fd/%d", target);
    if (source >= 0 && target >= 0 && mount(from, to, NULL, MS_BIND, NULL) < 0)
        return FAIL_ERRNO(error, "cannot mount %s", path);
    return 0;
}

/* For a rescue: puts the read-only mounts and volumes where the stopped sandbox had them. */
static int restore_mounts(const struct machine_config *machine, struct error *error)
{
    CLEANUP(fd_close) int root = directory_open(AT_FDCWD, MOUNT_POINT_ROOT);
    const struct keeper_launch_spec *spec = machine->spec;
    char path[64];

    for (unsigned i = 0; i < spec->mount_count; i++) {
        TEXT_FORMAT(path, "%s/%u", &AGENT_PRIVATE_DIRECTORY[1], i);

        CLEANUP(fd_close) int files = path_open(root, slice_of(path), O_PATH | O_DIRECTORY, 0);
        if (bind_in_root(root, files, spec->mounts[i], error) < 0)
            return -EIO;
    }
    for (unsigned i = 0; i < spec->volume_count; i++) {
        TEXT_FORMAT(path, MOUNT_POINT_VOLUME "%u", i);
        if (mount_volume(machine, i, path, error) < 0)
            return -EIO;

        CLEANUP(fd_close) int volume = directory_open(AT_FDCWD, path);
        if (bind_in_root(root, volume, spec->volumes[i].path, error) < 0)
            return -EIO;
    }
    return 0;
}

int bubblewrap_mounts_prepare(const struct machine_config *machine, struct error *error)
{
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0 ||
        chdir(machine->home) < 0)
        return FAIL_ERRNO(error, "cannot make a mount namespace");
    if (mount_root(machine, error) < 0)
        return -EIO;
    return machine->spec->is_rescue ? restore_mounts(machine, error)
                                    : populate_root(machine, error);
}
