#include "microvm/agent/boot.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/random.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#include "lib/base/cursor.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "microvm/agent/frame.h"
#include "microvm/agent/network.h"

enum {
    DEVICE_POLLS = 5000,
    DEVICE_POLL_US = 2000,
    DEVICE_PATH_MAX = 64,
};

static int mount_at(const char *source, const char *target, const char *type, unsigned long flags,
                    const char *options, struct error *error)
{
    mkdir(target, 0755);
    return mount(source, target, type, flags, options) < 0
               ? FAIL_ERRNO(error, "cannot mount %s at %s", source, target)
               : 0;
}

static int mount_kernel_views(struct error *error)
{
    return mount_at("dev", "/dev", "devtmpfs", MS_NOSUID, "mode=755", error) < 0 ||
                   mount_at("proc", "/proc", "proc", MS_NOSUID, NULL, error) < 0 ||
                   mount_at("sys", "/sys", "sysfs", MS_NOSUID, NULL, error) < 0
               ? -EIO
               : 0;
}

static int load_modules(struct error *error)
{
    CLEANUP(fd_close) int directory = directory_open(AT_FDCWD, "/" AGENT_MODULES);
    CLEANUP(listing_free) struct listing modules = {0};
    int status = directory_list(directory, ".ko", &modules);

    if (status < 0)
        return FAIL_CAUSE(error, status, "cannot list the kernel's modules");
    for (size_t i = 0; i < modules.count; i++) {
        CLEANUP(fd_close) int fd = openat(directory, modules.names[i], O_RDONLY | O_CLOEXEC);
        if (syscall(SYS_finit_module, fd, "", 0) < 0)
            return FAIL_ERRNO(error, "cannot load %s", modules.names[i]);
        unlinkat(directory, modules.names[i], 0);
    }
    return 0;
}

static bool look_for_device(const char *class, const char *attribute, const char *wanted,
                            char path[DEVICE_PATH_MAX])
{
    CLEANUP(fd_close) int directory = directory_open(AT_FDCWD, class);
    CLEANUP(listing_free) struct listing devices = {0};

    ignore_result(directory_list(directory, "", &devices));
    for (size_t i = 0; i < devices.count; i++) {
        CLEANUP(buffer_free) struct buffer value = BUFFER_UP_TO(64 * KIB);
        text_format(path, DEVICE_PATH_MAX, "%s/%s", devices.names[i], attribute);
        if (file_read(directory, path, &value) == 0 &&
            slice_is(slice_trim(buffer_slice(&value)), wanted))
            return text_format(path, DEVICE_PATH_MAX, "/dev/%s", devices.names[i]);
    }
    return false;
}

/* Devices appear some time after their driver, and in no certain order. */
static int find_device(const char *class, const char *attribute, const char *wanted,
                       char path[DEVICE_PATH_MAX], struct error *error)
{
    for (int polls = 0; !look_for_device(class, attribute, wanted, path); polls++) {
        if (polls == DEVICE_POLLS)
            return FAIL(error, -ENODEV, "the device '%s' has not appeared", wanted);
        usleep(DEVICE_POLL_US);
    }
    return 0;
}

int boot_open_channel(struct error *error)
{
    char path[DEVICE_PATH_MAX];

    if (mount_kernel_views(error) < 0 || load_modules(error) < 0 ||
        find_device("/sys/class/virtio-ports", "name", AGENT_PORT, path, error) < 0)
        return -EIO;

    int channel = open(path, O_RDWR | O_CLOEXEC | O_NONBLOCK);
    return channel < 0 ? FAIL_ERRNO(error, "cannot open %s", path) : channel;
}

/* dpkg renames directories of the image, which takes redirect_dir. The disk ends with the VM. */
static int enter_root(struct error *error)
{
    char image[DEVICE_PATH_MAX], disk[DEVICE_PATH_MAX];

    if (find_device("/sys/block", "serial", AGENT_IMAGE_SERIAL, image, error) < 0 ||
        find_device("/sys/block", "serial", AGENT_DISK_SERIAL, disk, error) < 0 ||
        mount_at(image, "/image", "ext4", MS_RDONLY, NULL, error) < 0 ||
        mount_at(disk, "/disk", "ext4", MS_NOATIME, "noinit_itable,nobarrier", error) < 0)
        return -EIO;
    mkdir("/disk/upper", 0755);
    mkdir("/disk/work", 0755);
    if (mount_at("root", "/next", "overlay", MS_NOATIME,
                 "lowerdir=/image,upperdir=/disk/upper,workdir=/disk/work,redirect_dir=on,volatile",
                 error) < 0)
        return -EIO;
    if (chdir("/next") < 0 || mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0 ||
        chdir("/") < 0)
        return FAIL_ERRNO(error, "cannot enter the root file system");
    return 0;
}

static int furnish_root(struct error *error)
{
    static const char *const links[][2] = {
        {"/proc/self/fd", "/dev/fd"},
        {"/proc/self/fd/0", "/dev/stdin"},
        {"/proc/self/fd/1", "/dev/stdout"},
        {"/proc/self/fd/2", "/dev/stderr"},
    };

    if (mount_kernel_views(error) < 0 ||
        mount_at("pts", "/dev/pts", "devpts", MS_NOSUID, "gid=5,mode=620,ptmxmode=666", error) <
            0 ||
        mount_at("shm", "/dev/shm", "tmpfs", MS_NOSUID | MS_NODEV, "mode=1777", error) < 0)
        return -EIO;
    for (size_t i = 0; i < ARRAY_SIZE(links); i++)
        if (symlink(links[i][0], links[i][1]) < 0)
            return FAIL_ERRNO(error, "cannot make %s", links[i][1]);
    return 0;
}

/* Without it, a program's first request for randomness would wait for seconds. */
static int seed_randomness(struct slice seed)
{
    union {
        struct rand_pool_info info;
        char room[sizeof(struct rand_pool_info) + FRAME_SEED_SIZE];
    } pool = {.info = {.entropy_count = 8 * FRAME_SEED_SIZE, .buf_size = FRAME_SEED_SIZE}};
    CLEANUP(fd_close) int device = open("/dev/urandom", O_WRONLY | O_CLOEXEC);

    slice_copy(seed, pool.room + sizeof(pool.info), FRAME_SEED_SIZE);
    return ioctl(device, RNDADDENTROPY, &pool);
}

int boot_finish(struct slice settings, struct error *error)
{
    struct cursor cursor = cursor_over(settings);
    struct network network;

    network.address = cursor_u32(&cursor);
    network.gateway = cursor_u32(&cursor);
    network.gateway_mac = cursor_bytes(&cursor, 6);
    uint64_t now_us = cursor_integer(&cursor, 8);
    struct slice seed = cursor_bytes(&cursor, FRAME_SEED_SIZE);
    network.name = cursor_prefixed(&cursor, 4);
    if (!cursor_done(&cursor))
        return FAIL(error, -EBADMSG, "the keeper's settings are not valid");

    const struct timeval now = {(time_t)(now_us / 1000000), (suseconds_t)(now_us % 1000000)};
    if (settimeofday(&now, NULL) < 0 || seed_randomness(seed) < 0)
        return FAIL_ERRNO(error, "cannot set the clock and the source of randomness");
    return enter_root(error) < 0 || furnish_root(error) < 0 ? -EIO
                                                            : network_configure(&network, error);
}

int boot_append(struct slice payload, struct error *error)
{
    struct cursor cursor = cursor_over(payload);
    struct slice whole = cursor_prefixed(&cursor, 4), parent = SLICE("/");
    char path[PATH_MAX];

    slice_cut_last(whole, '/', &parent, NULL);
    TEXT_COPY(path, parent);

    CLEANUP(fd_close) int directory = directory_make(AT_FDCWD, path, 0755);
    TEXT_COPY(path, whole);

    CLEANUP(fd_close) int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
    int status = directory < 0 ? directory
                 : fd < 0      ? errno_code()
                               : fd_write_all(fd, slice_skip(payload, 4 + whole.size));
    return status < 0 ? FAIL_CAUSE(error, status, "cannot write %s", path) : 0;
}
