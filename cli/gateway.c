#include "cli/gateway.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/commands/commands.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/process.h"
#include "lib/net/socket.h"

/* What a gateway that was started on demand has said. Each start begins it afresh. */
#define GATEWAY_LOG "gateway.log"

enum {
    START_WAIT_MS = 30000,
    POLL_US = 5000,
};

static int connect_to_api(const struct invocation *invocation, struct error *error)
{
    const char *path = invocation->state_directory;
    CLEANUP(fd_close) int directory = directory_open(AT_FDCWD, path);
    int fd = directory < 0 ? directory : socket_connect_at(directory, "api.sock", SOCK_STREAM);

    if (fd == -ENOENT || fd == -ECONNREFUSED)
        return FAIL(error, -ENOTCONN,
                    "no gateway is running on %s; run this with sudo, or start one with: "
                    "sudo postern serve",
                    path);
    if (fd == -EACCES)
        return FAIL(error, fd,
                    "only root and the group 'postern' may use %s/api.sock; run this with sudo",
                    path);
    return fd < 0 ? FAIL_CAUSE(error, fd, "cannot reach the gateway on %s", path) : fd;
}

static int open_in_state(const struct invocation *invocation, const char *name, int flags)
{
    CLEANUP(fd_close) int directory = directory_open(AT_FDCWD, invocation->state_directory);
    int fd = openat(directory, name, flags | O_CLOEXEC | O_NOFOLLOW, 0600);

    return fd < 0 ? errno_code() : fd;
}

int gateway_lock_starting(const struct invocation *invocation, struct error *error)
{
    const char *path = invocation->state_directory;
    CLEANUP(fd_close) int directory = directory_make(AT_FDCWD, path, 0755);
    CLEANUP(fd_close)
    int lock =
        directory < 0 ? directory : open_in_state(invocation, "start.lock", O_RDONLY | O_CREAT);
    uint64_t deadline_ms = clock_now_ms() + START_WAIT_MS;

    if (lock < 0)
        return FAIL_CAUSE(error, lock, "cannot use the state directory %s", path);
    while (flock(lock, LOCK_EX | LOCK_NB) < 0) {
        if (errno != EWOULDBLOCK || clock_now_ms() > deadline_ms)
            return FAIL_ERRNO(error, "cannot lock %s/start.lock", path);
        usleep(POLL_US);
    }
    return fd_take(&lock);
}

pid_t gateway_find_supervisor(const struct invocation *invocation)
{
    CLEANUP(fd_close) int fd = open_in_state(invocation, "gateway.lock", O_RDONLY);
    struct flock lock = {.l_type = F_WRLCK};

    return fcntl(fd, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK ? MAX(lock.l_pid, 1) : 0;
}

static int start(struct invocation *invocation, struct error *error)
{
    const char *arguments[] = {
        "/proc/self/exe",
        "serve",
        "--exit-when-idle",
        "--state-dir",
        invocation->state_directory,
        invocation->config ? "--config" : NULL,
        invocation->config,
        NULL,
    };
    CLEANUP(fd_close)
    int log = open_in_state(invocation, GATEWAY_LOG, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND);
    const char *environment[64];
    const struct launch launch = {
        .arguments = arguments,
        .environment = environment,
        .descriptors = (const int[]){-1, log, log},
        .descriptor_count = 3,
        .own_session = true,
    };

    /* The gateway outlives the command, and must not keep the caller's secrets. */
    process_choose_variables(
        "PATH= HOME= TMPDIR= APT_CONFIG= SSL_CERT_ http_proxy= https_proxy= no_proxy= "
        "ASAN_OPTIONS= UBSAN_OPTIONS= " CLOCK_TEST_VARIABLE "=",
        environment, ARRAY_SIZE(environment));

    pid_t pid = process_start(&launch, error);
    invocation->started_gateway = MAX(pid, 0);
    return MIN(pid, 0);
}

/* If the one that this command started has given up, the first thing that it said is why. */
static int check_started(struct invocation *invocation, struct error *error)
{
    CLEANUP(buffer_free) struct buffer said = BUFFER_UP_TO(64 * KIB);
    int status;

    if (invocation->started_gateway == 0 ||
        waitpid(invocation->started_gateway, &status, WNOHANG) == 0)
        return 0;
    invocation->started_gateway = 0;
    if (!WIFEXITED(status) || WEXITSTATUS(status) == 0 || gateway_find_supervisor(invocation))
        return 0;

    CLEANUP(fd_close) int log = open_in_state(invocation, GATEWAY_LOG, O_RDONLY);
    ignore_result(fd_read_all(log, &said));
    struct slice cause = buffer_slice(&said);
    slice_cut(cause, '\n', &cause, NULL);
    slice_strip_prefix(&cause, "postern: ");
    return FAIL(error, WEXITSTATUS(status) == EXIT_BAD_INPUT ? -EINVAL : -EIO,
                "cannot start the gateway: %.*s", SLICE_ARGS(cause));
}

int gateway_reach(struct invocation *invocation, struct error *error)
{
    int fd = connect_to_api(invocation, error);
    if (fd != -ENOTCONN || geteuid() != 0 || invocation->never_starts_gateway)
        return fd;

    CLEANUP(fd_close) int lock = gateway_lock_starting(invocation, error);
    uint64_t deadline_ms = clock_now_ms() + START_WAIT_MS;
    if (lock < 0)
        return lock;
    /* One that holds the lock and does not listen is starting or stopping. */
    while ((fd = connect_to_api(invocation, error)) == -ENOTCONN) {
        int status = check_started(invocation, error);
        if (status == 0 && !invocation->started_gateway && !gateway_find_supervisor(invocation))
            status = start(invocation, error);
        if (status < 0)
            return status;
        if (clock_now_ms() > deadline_ms)
            return FAIL(error, -ETIMEDOUT, "the gateway has not started; see %s/" GATEWAY_LOG,
                        invocation->state_directory);
        if (usleep(POLL_US) < 0)
            return FAIL(error, -EINTR, "interrupted");
    }
    return fd;
}
