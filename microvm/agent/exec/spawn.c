#include "microvm/agent/exec/spawn.h"

#include <fcntl.h>
#include <pty.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "lib/base/cursor.h"
#include "lib/base/file.h"
#include "microvm/agent/exec/environment.h"
#include "microvm/agent/files/transfer.h"
#include "microvm/agent/system/account.h"
#include "microvm/agent/system/process_tree.h"
#include "microvm/agent/system/storage.h"

enum {
    DESCRIPTORS_MAX = 65536,
    STATUS_NOT_EXECUTABLE = 126,
    STATUS_NOT_FOUND = 127,
};

struct start_request {
    uint32_t number;
    unsigned flags, terminal_streams;
    struct winsize size;
    struct slice user, directory, arguments, variables;
};

PRINTF_LIKE(2, 3) static _Noreturn void exit_with_error(int status, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    fputs("postern: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    _exit(status);
}

/* The functions from here to run_in_child() run in the child, which need not free memory. */
static char *copy_text(struct slice text)
{
    char *copy = strndup(text.size ? text.data : "", text.size);

    if (!copy)
        exit_with_error(STATUS_OWN_FAILURE, "out of memory");
    return copy;
}

static char **split_arguments(struct slice list)
{
    char **words = calloc(list.size + 1, sizeof(*words));
    struct slice word;

    for (size_t count = 0; words && slice_next(&list, '\0', &word); count++)
        words[count] = copy_text(word);
    if (!words || !words[0])
        exit_with_error(STATUS_OWN_FAILURE, "there is no command, or no memory for it");
    return words;
}

/* Closes the agent's descriptors before it lets other processes inspect this one through /proc. */
static void detach_from_agent(const struct guest_system *system,
                              const struct start_request *request, const int ends[3])
{
    sigset_t none;

    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGPIPE, SIG_DFL);
    setsid();
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){DESCRIPTORS_MAX, DESCRIPTORS_MAX});
    for (int fd = 0; fd < 3; fd++) {
        dup2(ends[fd], fd);
        if (request->terminal_streams >> fd & 1)
            ioctl(fd, TIOCSCTTY, 0);
    }
    if (system->has_cgroups || (request->flags & START_TRANSFER))
        return;
    close_range(3, ~0U, 0);
    prctl(PR_SET_DUMPABLE, 1, 0, 0, 0);
    ignore_result(file_write(AT_FDCWD, "/proc/self/oom_score_adj", SLICE("1000"), 0));
}

static _Noreturn void run_in_child(const struct guest_system *system,
                                   const struct start_request *request, const int ends[3])
{
    struct guest_account user;
    struct error error;

    detach_from_agent(system, request, ends);
    if (account_find(request->user, &user, &error) < 0)
        exit_with_error(STATUS_OWN_FAILURE, "%s", error.text);
    if (request->flags & START_TRANSFER)
        _exit(transfer_run(system, &user, split_arguments(request->arguments),
                           request->flags & START_WITH_SYNC));
    if (process_tree_enter(system->has_cgroups, request->number, &error) < 0)
        exit_with_error(STATUS_OWN_FAILURE, "%s", error.text);
    for (int fd = 0; fd < 3; fd++) /* lets the user open /dev/stdout and the like */
        ignore_result(fchown(fd, user.uid, (gid_t)-1));
    if ((request->flags & START_WITHOUT_SUDO) && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        exit_with_error(STATUS_OWN_FAILURE, "cannot rule out sudo: %s", strerror(errno));
    if (account_switch_user(&user, &error) < 0)
        exit_with_error(STATUS_OWN_FAILURE, "%s", error.text);
    if (request->directory.size > 0 && chdir(copy_text(request->directory)) < 0)
        exit_with_error(STATUS_OWN_FAILURE, "cannot enter %.*s: %s", SLICE_ARGS(request->directory),
                        strerror(errno));
    environment_set(&user, request->variables);
    environment_add_nss_module(&user);

    char **words = split_arguments(request->arguments);
    execvp(words[0], words);
    if (errno == ENOENT)
        exit_with_error(STATUS_NOT_FOUND, "%s: command not found", words[0]);
    exit_with_error(STATUS_NOT_EXECUTABLE, "%s: %s", words[0], strerror(errno));
}

/* A large pipe lets an archive keep arriving while its files are being written. */
#define TRANSFER_PIPE_SIZE ((int)MIB)

static int open_streams(const struct start_request *request, struct spawned_process *spawned,
                        int ends[3])
{
    CLEANUP(fd_close) int terminal_child_end = -1;

    if (request->terminal_streams &&
        (openpty(&spawned->terminal, &terminal_child_end, NULL, NULL, &request->size) < 0 ||
         fcntl(spawned->terminal, F_SETFD, FD_CLOEXEC) < 0))
        return errno_code();
    for (int fd = 0; fd < 3; fd++) {
        int pipe_ends[2];
        if (request->terminal_streams >> fd & 1) {
            bool shared = fd == STDERR_FILENO && (request->terminal_streams >> STDOUT_FILENO & 1);
            ends[fd] = fd_duplicate(terminal_child_end);
            spawned->streams[fd] = shared ? -1 : fd_duplicate(spawned->terminal);
        } else if (pipe2(pipe_ends, O_CLOEXEC) == 0) {
            ends[fd] = pipe_ends[fd != STDIN_FILENO];
            spawned->streams[fd] = pipe_ends[fd == STDIN_FILENO];
        }
        if (ends[fd] < 0)
            return errno_code();
        ignore_result(fd_set_blocking(spawned->streams[fd], false));
    }
    return 0;
}

static bool parse_request(struct slice payload, struct start_request *request)
{
    struct cursor cursor = cursor_over(payload);

    *request = (struct start_request){.number = cursor_u32(&cursor)};
    request->flags = cursor_u8(&cursor);
    request->terminal_streams = cursor_u8(&cursor);
    request->size.ws_row = cursor_u16(&cursor);
    request->size.ws_col = cursor_u16(&cursor);
    request->user = cursor_prefixed(&cursor, 4);
    request->directory = cursor_prefixed(&cursor, 4);
    request->arguments = cursor_prefixed(&cursor, 4);
    request->variables = cursor_prefixed(&cursor, 4);
    return cursor_done(&cursor);
}

int spawn_command(struct guest_system *system, struct slice payload,
                  struct spawned_process *spawned)
{
    struct start_request request;
    const bool is_valid = parse_request(payload, &request);
    int ends[3] = {-1, -1, -1};

    *spawned = (struct spawned_process){
        .streams = {-1, -1, -1},
        .terminal = -1,
        .reads_terminal = request.terminal_streams & 1,
        .syncs = request.flags & START_WITH_SYNC,
        .number = request.number,
    };
    if (!(request.flags & START_TRANSFER))
        storage_close_writable_mounts(system);

    int status = is_valid ? open_streams(&request, spawned, ends) : -EBADMSG;
    if (status == 0 && (request.flags & START_TRANSFER))
        fcntl(ends[STDIN_FILENO], F_SETPIPE_SZ, TRANSFER_PIPE_SIZE);
    if (status == 0 && (spawned->pid = fork()) == 0)
        run_in_child(system, &request, ends);
    if (spawned->pid < 0)
        status = errno_code();
    for (int fd = 0; fd < 3; fd++)
        fd_close(&ends[fd]);
    return status;
}
