#include "netsetup/in_place/pins.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/nsfs.h>
#include <pthread.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/text.h"

struct pin_name {
    char text[24];
};

struct mount_change {
    int directory, mounts; /* `mounts` is -1 for this process's own */
    struct pin_name name;
    int tree; /* the detached mount to attach, or -1 to unmount */
    int status;
};

static struct pin_name name_of(uint64_t number)
{
    struct pin_name name;

    TEXT_FORMAT(name.text, "%" PRIu64, number);
    return name;
}

static int open_as_init_sees_it(int directory)
{
    char link[32], path[PATH_MAX] = "/proc/1/root";
    const size_t start = strlen(path);

    TEXT_FORMAT(link, "/proc/self/fd/%d", directory);
    if (readlink(link, path + start, sizeof(path) - start - 1) < 0)
        return errno_code();
    return directory_open(AT_FDCWD, path);
}

int pins_open(struct pin_directory *pins, int parent, const char *name)
{
    *pins = (struct pin_directory){directory_make(parent, name, 0700), -1, -1};
    if (pins->own < 0)
        return pins->own;

    CLEANUP(fd_close) int own_mounts = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);
    CLEANUP(fd_close) int init_mounts = open("/proc/1/ns/mnt", O_RDONLY | O_CLOEXEC);
    CLEANUP(fd_close) int init_view = open_as_init_sees_it(pins->own);
    if (init_mounts >= 0 && !fd_is_same_file(init_mounts, own_mounts) &&
        fd_is_same_file(init_view, pins->own)) {
        pins->init_view = fd_take(&init_view);
        pins->init_mounts = fd_take(&init_mounts);
    }
    return 0;
}

/* Runs on a thread of its own, which may change its mount namespace and working directory. */
static void *apply_change(void *context)
{
    struct mount_change *change = context;

    if (unshare(CLONE_FS) < 0 || (change->mounts >= 0 && setns(change->mounts, CLONE_NEWNS) < 0) ||
        fchdir(change->directory) < 0 ||
        (change->tree >= 0
             ? move_mount(change->tree, "", AT_FDCWD, change->name.text, MOVE_MOUNT_F_EMPTY_PATH)
             : umount2(change->name.text, MNT_DETACH | UMOUNT_NOFOLLOW)) < 0)
        change->status = errno_code();
    return NULL;
}

static int change_mounts(struct mount_change change)
{
    pthread_t thread;
    const int failure = pthread_create(&thread, NULL, apply_change, &change);

    if (failure != 0)
        return -failure;
    pthread_join(thread, NULL);
    return change.status;
}

static int lasting_view(const struct pin_directory *pins)
{
    return pins->init_view >= 0 ? pins->init_view : pins->own;
}

int pins_add(const struct pin_directory *pins, uint64_t number, int namespace)
{
    const struct pin_name name = name_of(number);
    CLEANUP(fd_close) int file = openat(pins->own, name.text, O_RDONLY | O_CREAT | O_CLOEXEC, 0400);
    CLEANUP(fd_close)
    int tree =
        file < 0 ? -1 : open_tree(namespace, "", OPEN_TREE_CLONE | O_CLOEXEC | AT_EMPTY_PATH);

    if (tree < 0)
        return errno_code();
    return change_mounts(
        (struct mount_change){lasting_view(pins), pins->init_mounts, name, tree, 0});
}

int pins_open_namespace(const struct pin_directory *pins, uint64_t number)
{
    const int views[] = {lasting_view(pins), pins->own};

    for (size_t i = 0; i < ARRAY_SIZE(views); i++) {
        CLEANUP(fd_close) int fd = openat(views[i], name_of(number).text, O_RDONLY | O_CLOEXEC);
        if (fd < 0)
            return errno == ENOENT ? -ESTALE : errno_code();
        if (ioctl(fd, NS_GET_NSTYPE) == CLONE_NEWNET)
            return fd_take(&fd);
    }
    unlinkat(pins->own, name_of(number).text, 0);
    return -ESTALE;
}

/* Deleting the file also unmounts it in every other mount namespace. */
void pins_remove(const struct pin_directory *pins, uint64_t number)
{
    const struct pin_name name = name_of(number);

    ignore_result(change_mounts((struct mount_change){pins->own, -1, name, -1, 0}));
    unlinkat(pins->own, name.text, 0);
}
