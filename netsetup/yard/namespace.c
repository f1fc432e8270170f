#include "netsetup/yard/namespace.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "lib/base/file.h"

#define IDENTITY_FILE "namespace"

int namespace_open(const struct yard *yard, const char *path, bool allows_host, struct error *error)
{
    struct stat info;

    /* A namespace is a regular file. Check that first: opening a device can have side effects. */
    if (stat(path, &info) < 0)
        return FAIL(error, -EINVAL, "cannot open the namespace %s: %s", path, strerror(errno));

    CLEANUP(fd_close)
    int fd = S_ISREG(info.st_mode) ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    if (fd < 0 || ioctl(fd, NS_GET_NSTYPE) != CLONE_NEWNET)
        return FAIL(error, -EINVAL,
                    "%s is not a network namespace; give a path like /run/netns/NAME or "
                    "/proc/PID/ns/net",
                    path);
    if ((!allows_host && fd_is_same_file(fd, yard->host_namespace)) ||
        fd_is_same_file(fd, yard->namespace))
        return FAIL(error, -EINVAL, "%s is the gateway's own network namespace", path);
    return fd_take(&fd);
}

static int unshare_and_open(void *unused)
{
    const int fd =
        unshare(CLONE_NEWNET) < 0 ? -1 : open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);

    (void)unused;
    return fd < 0 ? errno_code() : fd;
}

int namespace_create(const struct yard *yard)
{
    return yard_run_in_namespace(yard, yard->namespace, unshare_and_open, NULL);
}

static int read_cookie(void *cookie)
{
    CLEANUP(fd_close) int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    return getsockopt(fd, SOL_SOCKET, SO_NETNS_COOKIE, cookie, &(socklen_t){sizeof(uint64_t)}) < 0
               ? errno_code()
               : 0;
}

int namespace_read_cookie(const struct yard *yard, int namespace, uint64_t *cookie)
{
    return yard_run_in_namespace(yard, namespace, read_cookie, cookie);
}

/* The identity is the boot id and the namespace's cookie. */
static int read_identity(const struct yard *yard, int namespace, struct buffer *identity)
{
    uint64_t cookie = 0;
    int status = namespace_read_cookie(yard, namespace, &cookie);

    if (status == 0)
        status = file_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id", identity);
    buffer_format(identity, "%" PRIu64 "\n", cookie);
    return status;
}

int namespace_save_identity(const struct yard *yard, int namespace, int home, struct error *error)
{
    CLEANUP(buffer_free) struct buffer identity = BUFFER_UP_TO(4 * KIB);
    int status = read_identity(yard, namespace, &identity);

    if (status == 0)
        status = file_write(home, IDENTITY_FILE, buffer_slice(&identity), 0600);
    return status < 0 ? FAIL_CAUSE(error, status, "cannot note which namespace it is") : 0;
}

int namespace_reopen(const struct yard *yard, const char *path, int home)
{
    CLEANUP(buffer_free) struct buffer saved = BUFFER_UP_TO(4 * KIB);
    CLEANUP(buffer_free) struct buffer now = BUFFER_UP_TO(4 * KIB);
    struct error ignored;
    CLEANUP(fd_close) int namespace = namespace_open(yard, path, true, &ignored);

    if (namespace < 0 || read_identity(yard, namespace, &now) < 0 ||
        file_read(home, IDENTITY_FILE, &saved) < 0 ||
        !slice_equal(buffer_slice(&saved), buffer_slice(&now)))
        return -ENOLINK;
    return fd_take(&namespace);
}
