#include "microvm/agent/system/devices.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <linux/vm_sockets.h> /* after sys/socket.h */

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "microvm/protocol/agent_environment.h"

enum {
    DEVICE_POLLS = 5000,
    DEVICE_POLL_US = 2000,
};

int devices_load_drivers(bool with_vsock, struct error *error)
{
    CLEANUP(fd_close) int directory = directory_open(AT_FDCWD, "/" AGENT_MODULES);
    CLEANUP(listing_free) struct directory_listing modules = {0};
    int status = directory_list(directory, ".ko", &modules);

    if (status < 0)
        return FAIL_CAUSE(error, status, "cannot list the kernel's modules");
    for (size_t i = 0; i < modules.count; i++) {
        CLEANUP(fd_close) int fd = openat(directory, modules.names[i], O_RDONLY | O_CLOEXEC);
        if ((with_vsock || !strstr(modules.names[i], "vsock")) &&
            syscall(SYS_finit_module, fd, "", 0) < 0)
            return FAIL_ERRNO(error, "cannot load %s", modules.names[i]);
        unlinkat(directory, modules.names[i], 0);
    }
    return 0;
}

/*
 * Finds the device in sysfs whose `attribute` is `wanted`. An empty `attribute` matches the name.
 */
static bool find_device(const char *class, const char *attribute, const char *wanted,
                        char path[DEVICE_PATH_MAX])
{
    CLEANUP(fd_close) int directory = directory_open(AT_FDCWD, class);
    CLEANUP(listing_free) struct directory_listing devices = {0};

    ignore_result(directory_list(directory, "", &devices));
    for (size_t i = 0; i < devices.count; i++) {
        CLEANUP(buffer_free) struct buffer value = BUFFER_UP_TO(64 * KIB);
        text_format(path, DEVICE_PATH_MAX, "%s/%s", devices.names[i], attribute);
        if (!attribute[0] ? strcmp(devices.names[i], wanted) == 0
                          : file_read(directory, path, &value) == 0 &&
                                slice_is(slice_trim(buffer_slice(&value)), wanted))
            return text_format(path, DEVICE_PATH_MAX, "/dev/%s", devices.names[i]);
    }
    return false;
}

/* Devices appear some time after their driver loads, and in no fixed order. */
static int wait_for_device(const char *class, const char *attribute, const char *wanted,
                           char path[DEVICE_PATH_MAX], struct error *error)
{
    for (int polls = 0; !find_device(class, attribute, wanted, path); polls++) {
        if (polls == DEVICE_POLLS)
            return FAIL(error, -ENODEV, "the device '%s' has not appeared", wanted);
        usleep(DEVICE_POLL_US);
    }
    return 0;
}

int devices_open_port(struct error *error)
{
    char path[DEVICE_PATH_MAX];

    if (wait_for_device("/sys/class/virtio-ports", "name", AGENT_PORT, path, error) < 0)
        return -EIO;

    int channel = open(path, O_RDWR | O_CLOEXEC | O_NONBLOCK);
    return channel < 0 ? FAIL_ERRNO(error, "cannot open %s", path) : channel;
}

int devices_connect_vsock(struct error *error)
{
    const struct sockaddr_vm host = {AF_VSOCK, .svm_port = AGENT_VSOCK_PORT,
                                     .svm_cid = VMADDR_CID_HOST};

    for (;; usleep(DEVICE_POLL_US)) {
        CLEANUP(fd_close) int channel = socket(AF_VSOCK, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (channel < 0)
            return FAIL_ERRNO(error, "cannot make a vsock");
        if (connect(channel, (const void *)&host, sizeof(host)) == 0 &&
            fd_set_blocking(channel, false) == 0)
            return fd_take(&channel);
    }
}

int devices_find_disk(const char *serial, unsigned position, char path[DEVICE_PATH_MAX],
                      struct error *error)
{
    const char name[] = {'v', 'd', (char)('a' + position), '\0'};
    return wait_for_device("/sys/block", serial ? "serial" : "", serial ? serial : name, path,
                           error);
}
