#include "cli/api/read_only.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/base/local_config.h"
#include "lib/base/file.h"
#include "lib/base/hash.h"
#include "lib/base/text.h"
#include "lib/confine/process.h"
#include "lib/ipc/message.h"
#include "lib/net/socket.h"

/*
 * Any peer of this socket gets operator rights. So the socket has mode 0600 and is unlinked at
 * once, and this process connects through an O_PATH descriptor.
 */
static int listen_privately(struct invocation *invocation)
{
    CLEANUP(fd_close) int directory = directory_open(AT_FDCWD, "/dev/shm");
    const mode_t mask = umask(077);
    char name[32];

    TEXT_FORMAT(name, "postern-%016" PRIx64, random_number());

    CLEANUP(fd_close)
    int listener = socket_listen_at(directory, name, SOCK_STREAM | SOCK_NONBLOCK, 0600);
    const int file = listener < 0 ? -1 : openat(directory, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    const int status = file < 0 ? errno_code() : 0;
    unlinkat(directory, name, 0);
    umask(mask);
    invocation->read_only_socket = MAX(file, 0);
    return status < 0 ? status : fd_take(&listener);
}

int read_only_gateway_start(struct invocation *invocation, struct error *error)
{
    const struct settings *settings;
    char path[PATH_MAX];

    /*
     * Check the config here. The supervisor would find an error too, but could not set this
     * command's exit status.
     */
    if (local_config_read_settings(invocation, &settings, error) == -EINVAL)
        return -EINVAL;

    const int status = process_find_own_program("postern-supervisor", path, sizeof(path), error);
    if (status < 0)
        return status;

    CLEANUP(fd_close) int listener = listen_privately(invocation);
    if (listener < 0)
        return FAIL_CAUSE(error, listener, "cannot make a socket in /dev/shm");

    const char *mode = invocation->without_gateway == READ_CACHE ? "read-cache" : "read";
    const struct process_options launch = {
        .arguments =
            (const char *const[]){path, invocation->state_directory,
                                  invocation->config ? invocation->config : "", mode, NULL},
        .descriptors = (const int[]){-1, -1, STDERR_FILENO, [READ_ONLY_LISTENER_FD] = listener},
        .descriptor_count = READ_ONLY_LISTENER_FD + 1,
        .own_session = true,
        .dies_with_parent = true,
    };
    const pid_t pid = process_start(&launch, error);
    return MIN(pid, 0);
}

int read_only_gateway_connect(const struct invocation *invocation, struct error *error)
{
    CLEANUP(fd_close) int descriptors = directory_open(AT_FDCWD, "/proc/self/fd");
    char name[16];

    TEXT_FORMAT(name, "%d", invocation->read_only_socket);

    const int fd = socket_connect_at(descriptors, name, SOCK_STREAM);
    if (fd < 0)
        return FAIL(error, -EIO, "cannot read what is stored in %s", invocation->state_directory);
    return fd;
}
