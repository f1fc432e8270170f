#include "microvm/agent/spawn.h"

#include <fcntl.h>
#include <grp.h>
#include <pty.h>
#include <pwd.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "lib/base/cursor.h"
#include "lib/base/file.h"
#include "lib/base/text.h"

#define DEFAULT_USER "user"

enum {
    GROUPS_MAX = 64,
    DESCRIPTORS_MAX = 65536,
    STATUS_OWN_FAILURE = 125,
    STATUS_NOT_EXECUTABLE = 126,
    STATUS_NOT_FOUND = 127,
};

struct request {
    unsigned terminal_streams;
    struct winsize size;
    struct slice user, directory, arguments, variables;
};

PRINTF_LIKE(2, 3) static _Noreturn void give_up(int status, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    fputs("postern: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    _exit(status);
}

/* Everything from here to run() is in the child, which need free nothing. */
static char *copy(struct slice text)
{
    char *made = strndup(text.size ? text.data : "", text.size);

    if (!made)
        give_up(STATUS_OWN_FAILURE, "out of memory");
    return made;
}

static bool is_named(struct slice wanted, const char *name, uint64_t id)
{
    uint64_t number;
    return slice_to_number(wanted, 10, INT32_MAX, &number) == 0 ? number == id
                                                                : slice_is(wanted, name);
}

static unsigned number_or_give_up(struct slice text, const char *kind)
{
    uint64_t number;

    if (slice_to_number(text, 10, INT32_MAX, &number) < 0)
        give_up(STATUS_OWN_FAILURE, "the image has no %s '%.*s'", kind, SLICE_ARGS(text));
    return (unsigned)number;
}

/* The files are read directly, since a static program has no name services. */
static struct passwd find_user(struct slice wanted)
{
    FILE *file = fopen("/etc/passwd", "re");

    for (const struct passwd *user; file && (user = fgetpwent(file));)
        if (is_named(wanted, user->pw_name, user->pw_uid))
            return *user;

    unsigned id = number_or_give_up(wanted, "user");
    return (struct passwd){copy(wanted), NULL, id, id, NULL, (char *)"/", (char *)"/bin/sh"};
}

static void join_groups(const struct passwd *user, struct slice wanted)
{
    gid_t groups[GROUPS_MAX] = {user->pw_gid};
    FILE *file = fopen("/etc/group", "re");
    bool found = wanted.size == 0;
    size_t count = 1;

    for (const struct group *group; file && (group = fgetgrent(file));) {
        if (!found && (found = is_named(wanted, group->gr_name, group->gr_gid)))
            groups[0] = group->gr_gid;
        for (char **member = group->gr_mem; *member && count < GROUPS_MAX; member++)
            if (strcmp(*member, user->pw_name) == 0)
                groups[count++] = group->gr_gid;
    }
    if (!found)
        groups[0] = number_or_give_up(wanted, "group");
    if (setgroups(count, groups) < 0 || setgid(groups[0]) < 0)
        give_up(STATUS_OWN_FAILURE, "cannot join the user's groups: %s", strerror(errno));
}

static void add_variables(struct slice list, char separator)
{
    for (struct slice item, name, value; slice_next(&list, separator, &item);) {
        if (!slice_cut(item, '=', &name, &value))
            continue;

        char *texts[] = {copy(name), copy(value)};
        setenv(texts[0], texts[1], 1);
        free(texts[0]);
        free(texts[1]);
    }
}

static void set_environment(const struct passwd *user, struct slice variables)
{
    CLEANUP(buffer_free) struct buffer defaults = BUFFER_UP_TO(MIB);

    clearenv();
    setenv("HOME", user->pw_dir, 1);
    setenv("USER", user->pw_name, 1);
    setenv("LOGNAME", user->pw_name, 1);
    setenv("SHELL", user->pw_shell, 1);
    if (file_read(AT_FDCWD, "/etc/environment", &defaults) == 0)
        add_variables(buffer_slice(&defaults), '\n');
    add_variables(variables, '\0');
}

static char **split_arguments(struct slice list)
{
    char **words = calloc(list.size + 1, sizeof(*words));
    struct slice word;

    for (size_t count = 0; words && slice_next(&list, '\0', &word); count++)
        words[count] = copy(word);
    if (!words || !words[0])
        give_up(STATUS_OWN_FAILURE, "there is no command, or no memory for it");
    return words;
}

static _Noreturn void run(const struct request *request, const int ends[3])
{
    struct slice name = request->user.size ? request->user : SLICE(DEFAULT_USER), group = {0};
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
    slice_cut(name, ':', &name, &group);

    const struct passwd user = find_user(name);
    for (int fd = 0; fd < 3; fd++) /* so that /dev/stdout and the like can be opened */
        ignore_result(fchown(fd, user.pw_uid, (gid_t)-1));
    set_environment(&user, request->variables);
    join_groups(&user, group);
    if (setuid(user.pw_uid) < 0)
        give_up(STATUS_OWN_FAILURE, "cannot become %s: %s", user.pw_name, strerror(errno));
    if (chdir(user.pw_dir) < 0)
        ignore_result(chdir("/"));
    if (request->directory.size > 0 && chdir(copy(request->directory)) < 0)
        give_up(STATUS_OWN_FAILURE, "cannot enter %.*s: %s", SLICE_ARGS(request->directory),
                strerror(errno));

    char **words = split_arguments(request->arguments);
    execvp(words[0], words);
    if (errno == ENOENT)
        give_up(STATUS_NOT_FOUND, "%s: command not found", words[0]);
    give_up(STATUS_NOT_EXECUTABLE, "%s: %s", words[0], strerror(errno));
}

static int open_streams(const struct request *request, struct spawned *spawned, int ends[3])
{
    CLEANUP(fd_close) int inner = -1;

    if (request->terminal_streams &&
        (openpty(&spawned->terminal, &inner, NULL, NULL, &request->size) < 0 ||
         fcntl(spawned->terminal, F_SETFD, FD_CLOEXEC) < 0))
        return errno_code();
    for (int fd = 0; fd < 3; fd++) {
        int pipe_ends[2];
        if (request->terminal_streams >> fd & 1) {
            bool shared = fd == STDERR_FILENO && (request->terminal_streams >> STDOUT_FILENO & 1);
            ends[fd] = fd_duplicate(inner);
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

int spawn_command(struct slice payload, struct spawned *spawned)
{
    struct cursor cursor = cursor_over(payload);
    struct request request = {.terminal_streams = cursor_u8(&cursor)};
    int ends[3] = {-1, -1, -1};

    request.size.ws_row = cursor_u16(&cursor);
    request.size.ws_col = cursor_u16(&cursor);
    request.user = cursor_prefixed(&cursor, 4);
    request.directory = cursor_prefixed(&cursor, 4);
    request.arguments = cursor_prefixed(&cursor, 4);
    request.variables = cursor_prefixed(&cursor, 4);
    *spawned = (struct spawned){0, {-1, -1, -1}, -1, request.terminal_streams & 1};

    int status = cursor_done(&cursor) ? open_streams(&request, spawned, ends) : -EBADMSG;
    if (status == 0 && (spawned->pid = fork()) == 0)
        run(&request, ends);
    if (spawned->pid < 0)
        status = errno_code();
    for (int fd = 0; fd < 3; fd++)
        fd_close(&ends[fd]);
    return status;
}
