/* postern-secret-holder: see lib/ipc/holder.h. It never reads what it holds. */
#include "lib/ipc/holder.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/confine/confine.h"
#include "lib/net/socket.h"

enum {
    CHECK_MS = 500
};

static bool is_wanted(void)
{
    struct stat secrets, socket_file;

    return fstat(HOLDER_FD_SECRETS, &secrets) == 0 && secrets.st_size > 0 &&
           fstat(HOLDER_FD_SOCKET_FILE, &socket_file) == 0 && socket_file.st_nlink > 0;
}

int main(int count, char **arguments)
{
    struct error error = {"this program is part of 'postern serve', which starts it"};
    uint64_t uid;

    if (count != 2 || slice_to_number(slice_of(arguments[1]), 10, UINT32_MAX, &uid) < 0 ||
        prctl(PR_SET_DUMPABLE, 0) < 0 ||
        confine_process(
            &(struct confinement){HOLDER_FD_HOME, {-1, -1}, (uid_t)uid, .gid = (gid_t)uid},
            &error) < 0) {
        log_line("%s", error.text);
        return EXIT_FAILURE;
    }
    close(STDERR_FILENO); /* whoever reads the gateway's would wait for its end */

    /* The connection stays open, so that the supervisor sees when this process ends. */
    CLEANUP(fd_close) int supervisor = -1;
    while (is_wanted()) {
        if (poll(&(struct pollfd){HOLDER_FD_LISTENER, POLLIN, 0}, 1, CHECK_MS) <= 0)
            continue;
        fd_close(&supervisor);
        supervisor = accept4(HOLDER_FD_LISTENER, NULL, NULL, SOCK_CLOEXEC);
        ignore_result(socket_send_descriptor(supervisor, HOLDER_FD_SECRETS));
    }
    return EXIT_SUCCESS;
}
