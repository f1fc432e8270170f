#include "cli/kubernetes/gateway_process.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/confine/process.h"

enum {
    START_INTERVAL_MS = 5000 /* the least time from one start to the next */
};

int gateway_process_init(struct gateway_process *gateway, const char *state_directory,
                         const char *directory, struct error *error)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    *gateway = (struct gateway_process){
        .state_directory = state_directory,
        .notifications = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)};
    TEXT_FORMAT(address.sun_path, "%s/notify.sock", directory);
    unlink(address.sun_path);
    if (gateway->notifications < 0 ||
        bind(gateway->notifications, (struct sockaddr *)&address, sizeof(address)) < 0 ||
        setenv("NOTIFY_SOCKET", address.sun_path, 1) < 0)
        return FAIL_ERRNO(error, "cannot listen on %s", address.sun_path);
    return 0;
}

static void start(struct gateway_process *gateway)
{
    static const int streams[] = {-1, STDOUT_FILENO, STDERR_FILENO};
    char path[PATH_MAX] = "postern";
    const char *const arguments[] = {
        path, "serve", "--take-over", "--state-dir", gateway->state_directory, NULL};
    const struct process_options options = {.arguments = arguments,
                                            .descriptors = streams,
                                            .descriptor_count = ARRAY_SIZE(streams),
                                            .dies_with_parent = true};
    struct error error;

    gateway->next_start_ms = clock_now_ms() + START_INTERVAL_MS;
    if (file_find_program("postern", path, sizeof(path)) < 0) {
        log_line("cannot find the program postern");
        return;
    }

    const pid_t pid = process_start(&options, &error);
    if (pid < 0) {
        log_line("%s", error.text);
        return;
    }
    gateway->pid = pid;
    gateway->phase = GATEWAY_STARTING;
}

static void read_notifications(struct gateway_process *gateway)
{
    char text[256];

    for (ssize_t size; (size = recv(gateway->notifications, text, sizeof(text), 0)) >= 0;)
        if (gateway->phase == GATEWAY_STARTING &&
            slice_contains((struct slice){text, (size_t)size}, "READY=1"))
            gateway->phase = GATEWAY_SERVING;
}

void gateway_process_poll(struct gateway_process *gateway)
{
    int status;

    read_notifications(gateway);
    /* As the container's first process, this one also inherits the gateway's orphans. */
    for (pid_t exited; (exited = waitpid(-1, &status, WNOHANG)) > 0;) {
        if (exited != gateway->pid)
            continue;
        gateway->pid = 0;
        gateway->phase = status == 0 ? GATEWAY_REPLACED : GATEWAY_DOWN;
        log_line(status == 0 ? "the gateway has exited, and this pod stands by"
                             : "the gateway has failed, and will be started again");
    }
    if (gateway->phase == GATEWAY_DOWN && clock_now_ms() >= gateway->next_start_ms)
        start(gateway);
}

void gateway_process_stop(struct gateway_process *gateway)
{
    if (gateway->pid > 0 && kill(gateway->pid, SIGTERM) == 0)
        process_wait(gateway->pid);
    gateway->pid = 0;
    fd_close(&gateway->notifications);
}
