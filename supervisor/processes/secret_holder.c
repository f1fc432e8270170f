#include "supervisor/processes/secret_holder.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/confine/process.h"
#include "lib/ipc/protocol/holder.h"
#include "lib/net/socket.h"
#include "supervisor/processes/environment.h"

enum {
    RECEIVE_TIMEOUT_S = 10,
    RETRY_MS = 10000,
};

static void disconnect(struct secret_holder *holder)
{
    fd_close(&holder->connection);
    unlinkat(holder->state->root, HOLDER_SOCKET, 0);
}

int secret_holder_open(struct secret_holder *holder, const struct state_directory *state,
                       int inherited, struct error *error)
{
    const struct timeval timeout = {.tv_sec = RECEIVE_TIMEOUT_S};

    *holder = (struct secret_holder){.state = state, .memfd = inherited};
    holder->connection = socket_connect_at(state->root, HOLDER_SOCKET, SOCK_STREAM);
    if (holder->connection >= 0 && inherited < 0) {
        setsockopt(holder->connection, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
        holder->memfd = socket_receive_descriptor(holder->connection);
    }
    if (holder->memfd >= 0)
        return 0;
    disconnect(holder);
    holder->memfd = memfd_create("secrets", MFD_CLOEXEC);
    return holder->memfd < 0 ? FAIL_ERRNO(error, "cannot make room for secrets") : 0;
}

static int start_holder(struct secret_holder *holder, struct error *error)
{
    const int root = holder->state->root;
    CLEANUP(fd_close) int listener = socket_listen_at(root, HOLDER_SOCKET, SOCK_STREAM, 0600);
    CLEANUP(fd_close) int socket_file = openat(root, HOLDER_SOCKET, O_PATH | O_CLOEXEC);
    CLEANUP(fd_close) int home = state_open_home(holder->state, ROLE_KEYD);
    char program[PATH_MAX], uid[16];

    if (listener < 0 || socket_file < 0)
        return FAIL_ERRNO(error, "cannot make " HOLDER_SOCKET);
    if (process_find_own_program("postern-secret-holder", program, sizeof(program), error) < 0)
        return -ENOENT;
    TEXT_FORMAT(uid, "%u", state_owner_for(holder->state, ROLE_KEYD));

    const int descriptors[HOLDER_FD_COUNT] = {
        [STDIN_FILENO] = -1,
        [STDOUT_FILENO] = -1,
        [STDERR_FILENO] = STDERR_FILENO,
        [HOLDER_FD_SECRETS] = holder->memfd,
        [HOLDER_FD_LISTENER] = listener,
        [HOLDER_FD_SOCKET_FILE] = socket_file,
        [HOLDER_FD_HOME] = home,
    };
    const struct process_options launch = {
        .arguments = (const char *const[]){program, uid, NULL},
        .environment = child_environment(),
        .descriptors = descriptors,
        .descriptor_count = ARRAY_SIZE(descriptors),
        .own_session = true,
    };
    if (process_start(&launch, error) < 0)
        return -EIO;
    holder->connection = socket_connect_at(root, HOLDER_SOCKET, SOCK_STREAM);
    return 0;
}

void secret_holder_ensure(struct secret_holder *holder)
{
    struct stat secrets;
    struct error error;

    /* The connection closes when the holder exits. */
    if (poll(&(struct pollfd){holder->connection, POLLRDHUP, 0}, 1, 0) > 0)
        disconnect(holder);
    if (holder->connection >= 0 || fstat(holder->memfd, &secrets) < 0 || secrets.st_size == 0 ||
        clock_now_ms() < holder->retry_at_ms)
        return;
    if (start_holder(holder, &error) == 0)
        return;
    holder->retry_at_ms = clock_now_ms() + RETRY_MS;
    log_line("secrets would not outlast a restart: %s", error.text);
}
