#include "supervisor/processes/keeper.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/confine/process.h"
#include "lib/ipc/protocol/keeper.h"
#include "lib/net/socket.h"
#include "supervisor/processes/environment.h"

enum {
    LOCK_WAIT_S = 120,
    EXIT_WAIT_MS = 10000,
    EXIT_POLL_MS = 5,
};

/* What differs between a sandbox's keeper and a rescue keeper. The descriptors are borrowed. */
struct keeper_start_options {
    int launch_spec, network, listener;
    const char *lock_name;
};

/* Runs in the child. It blocks because the keeper of an earlier rescue may still be exiting. */
static int take_keeper_lock(const void *unused, struct error *error)
{
    struct flock lock = {.l_type = F_WRLCK};

    (void)unused;
    alarm(LOCK_WAIT_S);
    if (fcntl(KEEPER_FD_LOCK, F_SETLKW, &lock) < 0)
        return FAIL_ERRNO(error, "cannot take the keeper's lock");
    alarm(0);
    return 0;
}

static int spawn(const struct keeper_launcher *launcher, const struct link_message *request,
                 int home, const struct keeper_start_options *options, struct error *error)
{
    char path[PATH_MAX];
    const int status = process_find_own_program("postern-keeper", path, sizeof(path), error);
    if (status < 0)
        return status;

    CLEANUP(fd_close) int sealed = file_seal("request", SLICE_OF_OBJECT(*request));
    CLEANUP(fd_close)
    int lock = openat(home, options->lock_name, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (sealed < 0 || lock < 0)
        return FAIL_CAUSE(error, sealed < 0 ? sealed : errno_code(),
                          "cannot prepare the sandbox's directory");

    CLEANUP(fd_close) int store = state_open_home(launcher->state, ROLE_CONTROL);
    const int descriptors[KEEPER_FD_END] = {
        [STDIN_FILENO] = -1,
        [STDOUT_FILENO] = -1,
        [STDERR_FILENO] = STDERR_FILENO,
        [KEEPER_FD_SETTINGS] = launcher->settings->sealed[ROLE_KEEPER],
        [KEEPER_FD_IMAGES] = launcher->state->images,
        [KEEPER_FD_LINK_MESSAGE] = sealed,
        [KEEPER_FD_HOME] = home,
        [KEEPER_FD_LINK] = options->network,
        [KEEPER_FD_LAUNCH_SPEC] = options->launch_spec,
        [KEEPER_FD_STORE] = store,
        [KEEPER_FD_LISTENER] = options->listener,
        [KEEPER_FD_LOCK] = lock,
        [KEEPER_FD_TRUST] = launcher->state->trust,
        [KEEPER_FD_DISK_RESERVATIONS] = launcher->reservations->writable,
    };
    const struct process_options launch = {
        .arguments = (const char *const[]){path, request->identity.id, NULL},
        .environment = child_environment(),
        .descriptors = descriptors,
        .descriptor_count = ARRAY_SIZE(descriptors),
        .own_session = true,
        .prepare = take_keeper_lock,
    };
    pid_t pid = process_start(&launch, error);
    return pid < 0 ? pid : 0;
}

int keeper_process_start(const struct keeper_launcher *launcher, const struct link_message *request,
                         int launch_spec, int network, struct error *error)
{
    CLEANUP(fd_close) int home = state_make_sandbox(launcher->state, request->identity.id);
    CLEANUP(fd_close)
    int listener = socket_listen_at(home, KEEPER_SOCKET, SOCK_SEQPACKET | SOCK_NONBLOCK, 0600);
    const struct keeper_start_options options = {launch_spec, network, listener, KEEPER_LOCK};

    if (home < 0 || listener < 0)
        return FAIL_CAUSE(error, home < 0 ? home : listener,
                          "cannot prepare the sandbox's directory");
    return spawn(launcher, request, home, &options, error);
}

void keeper_process_start_rescue(const struct keeper_launcher *launcher,
                                 const struct link_message *request, int launch_spec, int channel)
{
    CLEANUP(fd_close) int home = state_open_sandbox(launcher->state, request->identity.id);
    const struct keeper_start_options options = {launch_spec, -1, channel, KEEPER_RESCUE_LOCK};
    struct error error;

    if (spawn(launcher, request, home, &options, &error) < 0)
        log_line("cannot read the disk of %s: %s", request->identity.id, error.text);
}

int keeper_process_connect(const struct state_directory *state, const char *id)
{
    CLEANUP(fd_close) int home = state_open_sandbox(state, id);

    return home < 0 ? home : socket_connect_at(home, KEEPER_SOCKET, SOCK_SEQPACKET | SOCK_NONBLOCK);
}

/* A keeper holds its lock for as long as it lives, so the lock tells its process id. */
static void kill_lock_holder(int home, const char *lock_name)
{
    CLEANUP(fd_close) int fd = openat(home, lock_name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);

    for (unsigned waited = 0; fd >= 0 && waited < EXIT_WAIT_MS; waited += EXIT_POLL_MS) {
        struct flock lock = {.l_type = F_WRLCK};
        if (fcntl(fd, F_GETLK, &lock) < 0 || lock.l_type == F_UNLCK || lock.l_pid <= 1)
            return;
        kill(-lock.l_pid, SIGKILL); /* the keeper's process group includes its VMM */
        usleep(EXIT_POLL_MS * 1000);
    }
}

void keeper_process_kill(const struct state_directory *state, const char *id)
{
    CLEANUP(fd_close) int home = state_open_sandbox(state, id);

    kill_lock_holder(home, KEEPER_LOCK);
    kill_lock_holder(home, KEEPER_RESCUE_LOCK);
}
