/*
 * postern-secret-holder: see lib/ipc/protocol/holder.h. It keeps the memfd open, and never parses
 * it.
 */
#include "lib/ipc/protocol/holder.h"

#include <poll.h>
#include <sys/mman.h>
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

#define MAPPING_SIZE (4 * GIB) /* more than the memfd can grow to */

/* Returns the memfd's size, or 0 once the holder is no longer needed. */
static size_t size_to_hold(void)
{
    struct stat secrets, socket_file;

    if (fstat(HOLDER_FD_SECRETS, &secrets) < 0 || fstat(HOLDER_FD_SOCKET_FILE, &socket_file) < 0)
        return 0;
    return socket_file.st_nlink > 0 ? (size_t)secrets.st_size : 0;
}

int main(int count, char **arguments)
{
    struct error error = {.text = "this program is part of 'postern serve', which starts it"};
    uint64_t uid;

    confine_lock_memory();
    if (count != 2 || slice_to_number(slice_of(arguments[1]), 10, UINT32_MAX, &uid) < 0 ||
        prctl(PR_SET_DUMPABLE, 0) < 0 ||
        confine_process(
            &(struct confinement){HOLDER_FD_HOME, {-1, -1}, (uid_t)uid, .gid = (gid_t)uid},
            &error) < 0) {
        log_line("%s", error.text);
        return EXIT_FAILURE;
    }
    close(STDERR_FILENO); /* or a reader of the gateway's stderr would never see its end */

    /* A memfd's pages can be swapped out, unless a process with locked memory maps them. */
    void *mapping = mmap(NULL, MAPPING_SIZE, PROT_READ, MAP_SHARED, HOLDER_FD_SECRETS, 0);
    /* The connection stays open, so that the supervisor sees when this process ends. */
    CLEANUP(fd_close) int supervisor = -1;
    for (size_t size; (size = size_to_hold()) > 0;) {
        if (mapping != MAP_FAILED)
            madvise(mapping, MIN(size, MAPPING_SIZE), MADV_POPULATE_READ);
        if (poll(&(struct pollfd){HOLDER_FD_LISTENER, POLLIN, 0}, 1, CHECK_MS) <= 0)
            continue;
        fd_close(&supervisor);
        supervisor = accept4(HOLDER_FD_LISTENER, NULL, NULL, SOCK_CLOEXEC);
        ignore_result(socket_send_with_descriptor(supervisor, SLICE("\n"), HOLDER_FD_SECRETS));
    }
    return EXIT_SUCCESS;
}
