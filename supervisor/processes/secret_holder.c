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
#include "lib/base/process.h"
#include "lib/base/text.h"
#include "lib/ipc/holder.h"
#include "lib/net/socket.h"
#include "supervisor/processes/children.h"
#include "supervisor/state/directory.h"

enum {
    ANSWER_WAIT_S = 10,
    RETRY_MS = 10000,
};

int secrets_open(struct supervisor *supervisor, struct error *error)
{
    const struct timeval patience = {.tv_sec = ANSWER_WAIT_S};
    const int holder = supervisor->secret_holder =
        socket_connect_at(supervisor->state_directory, HOLDER_SOCKET, SOCK_STREAM);

    setsockopt(holder, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
    supervisor->secrets = holder < 0 ? holder : socket_receive_descriptor(holder);
    if (supervisor->secrets >= 0)
        return 0;
    fd_close(&supervisor->secret_holder);
    unlinkat(supervisor->state_directory, HOLDER_SOCKET, 0);
    supervisor->secrets = memfd_create("secrets", MFD_CLOEXEC);
    return supervisor->secrets < 0 ? FAIL_ERRNO(error, "cannot make room for secrets") : 0;
}

static int start_holder(struct supervisor *supervisor, struct error *error)
{
    const int state = supervisor->state_directory;
    CLEANUP(fd_close) int listener = socket_listen_at(state, HOLDER_SOCKET, SOCK_STREAM, 0600);
    CLEANUP(fd_close) int socket_file = openat(state, HOLDER_SOCKET, O_PATH | O_CLOEXEC);
    CLEANUP(fd_close) int home = state_open_home(supervisor, ROLE_KEYD);
    char program[PATH_MAX], uid[16];

    if (listener < 0 || socket_file < 0)
        return FAIL_ERRNO(error, "cannot make " HOLDER_SOCKET);
    if (process_find_sibling("postern-secret-holder", program, sizeof(program), error) < 0)
        return -ENOENT;
    TEXT_FORMAT(uid, "%u", state_owner_for(supervisor, ROLE_KEYD));

    const int descriptors[HOLDER_FD_COUNT] = {
        [STDIN_FILENO] = -1,
        [STDOUT_FILENO] = -1,
        [STDERR_FILENO] = STDERR_FILENO,
        [HOLDER_FD_SECRETS] = supervisor->secrets,
        [HOLDER_FD_LISTENER] = listener,
        [HOLDER_FD_SOCKET_FILE] = socket_file,
        [HOLDER_FD_HOME] = home,
    };
    const struct launch launch = {(const char *const[]){program, uid, NULL}, children_environment(),
                                  descriptors, ARRAY_SIZE(descriptors), .own_session = true};
    if (process_start(&launch, error) < 0)
        return -EIO;
    supervisor->secret_holder = socket_connect_at(state, HOLDER_SOCKET, SOCK_STREAM);
    return 0;
}

void secrets_keep_held(struct supervisor *supervisor)
{
    struct stat facts;
    struct error error;

    if (poll(&(struct pollfd){supervisor->secret_holder, POLLRDHUP, 0}, 1, 0) > 0) {
        fd_close(&supervisor->secret_holder);
        unlinkat(supervisor->state_directory, HOLDER_SOCKET, 0);
    }
    if (supervisor->secret_holder >= 0 || fstat(supervisor->secrets, &facts) < 0 ||
        facts.st_size == 0 || clock_now_ms() < supervisor->secret_holder_due_ms)
        return;
    if (start_holder(supervisor, &error) == 0)
        return;
    supervisor->secret_holder_due_ms = clock_now_ms() + RETRY_MS;
    log_line("secrets would not outlast a restart: %s", error.text);
}
