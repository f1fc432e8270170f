#include "supervisor/self_test.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>

#include "lib/base/file.h"
#include "netsetup/yard/port_setup.h"

int self_test_run(struct yard *yard, const struct config *config, struct error *error)
{
    static struct yard_port port;

    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
        mount("self-test", "/tmp", "tmpfs", 0, NULL) < 0)
        return FAIL_ERRNO(error, "cannot make a mount namespace");

    CLEANUP(fd_close) int directory = directory_open(AT_FDCWD, "/tmp");
    int status = yard_open(yard, directory, config, error);
    if (status < 0)
        return status;
    port_init(yard, &port, (struct handle){1, 1}, config_gateway_address(config) + 1);

    CLEANUP(fd_close) int tap = port_add_tap(yard, &port, error);
    return tap < 0 ? tap : port_connect(yard, &port, error);
}
