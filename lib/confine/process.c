#include "lib/confine/process.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/text.h"

enum {
    ARGUMENTS_MAX = 64
};

static int place_descriptors(const struct process_options *launch)
{
    int copies[PROCESS_DESCRIPTORS_MAX];

    INVARIANT(launch->descriptor_count <= ARRAY_SIZE(copies));
    /* A source may have a target's number, so first copy them all out of that range. */
    for (size_t i = 0; i < launch->descriptor_count; i++) {
        int source = launch->descriptors[i];
        if (source < 0)
            source = open("/dev/null", O_RDWR | O_CLOEXEC);
        copies[i] = fcntl(source, F_DUPFD_CLOEXEC, PROCESS_DESCRIPTORS_MAX);
        if (copies[i] < 0)
            return errno_code();
    }
    for (size_t i = 0; i < launch->descriptor_count; i++)
        if (dup2(copies[i], (int)i) < 0)
            return errno_code();
    return close_range((unsigned)launch->descriptor_count, ~0U, 0) < 0 ? errno_code() : 0;
}

static int exec_child(const struct process_options *launch, pid_t parent, struct error *error)
{
    sigset_t none;

    sigemptyset(&none);
    for (int number = 1; number < SIGRTMIN; number++)
        signal(number, SIG_DFL);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if (launch->own_session)
        setsid();

    int status = place_descriptors(launch);
    if (status < 0)
        return FAIL_CAUSE(error, status, "cannot pass descriptors");
    status = launch->prepare ? launch->prepare(launch->context, error) : 0;
    if (status < 0)
        return status;
    /* This comes after `prepare`, because a change of user clears the signal. */
    if (launch->dies_with_parent && (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent))
        return FAIL(error, -ESRCH, "the parent process is gone");
    execve(launch->arguments[0], (char *const *)launch->arguments,
           launch->environment ? (char *const *)launch->environment : environ);
    return FAIL_ERRNO(error, "cannot run %s", launch->arguments[0]);
}

void process_filter_environment(const char *prefixes, const char **kept, size_t size)
{
    size_t count = 0;

    for (char **entry = environ; *entry; entry++)
        for (struct slice rest = slice_of(prefixes), prefix;
             count + 1 < size && slice_next_word(&rest, &prefix);)
            if (slice_equal_nocase(slice_head(slice_of(*entry), prefix.size), prefix))
                kept[count++] = *entry;
    kept[count] = NULL;
}

pid_t process_start(const struct process_options *launch, struct error *error)
{
    pid_t parent = getpid();
    pid_t child = fork();

    if (child < 0)
        return FAIL_ERRNO(error, "cannot start %s", launch->arguments[0]);
    if (child > 0)
        return child;
    exec_child(launch, parent, error);
    log_line("%s", error->text);
    _exit(127);
}

int process_wait(pid_t pid)
{
    int status;

    while (waitpid(pid, &status, 0) < 0)
        if (errno != EINTR)
            return errno_code();
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

int process_run(const char *const *arguments, struct error *error)
{
    char path[PATH_MAX];
    const char *resolved[ARGUMENTS_MAX] = {path};

    if (file_find_program(arguments[0], path, sizeof(path)) < 0)
        return FAIL(error, -ENOENT, "%s is not installed; 'postern doctor' says what to install",
                    arguments[0]);
    for (size_t i = 1; arguments[i]; i++) {
        INVARIANT(i + 1 < ARRAY_SIZE(resolved));
        resolved[i] = arguments[i];
    }

    const struct process_options launch = {
        .arguments = resolved,
        .descriptors = (const int[]){-1, STDERR_FILENO, STDERR_FILENO},
        .descriptor_count = 3,
        .dies_with_parent = true,
    };
    pid_t child = process_start(&launch, error);
    if (child < 0)
        return child;

    int status = process_wait(child);
    return status == 0 ? 0 : FAIL(error, -EIO, "%s failed with status %d", arguments[0], status);
}

int process_find_own_program(const char *name, char *path, size_t size, struct error *error)
{
    /* Look beside this program (the build tree, or libexec), then in libexec as seen from bin/. */
    static const char *const places[] = {"", "/" POSTERN_LIBEXEC_FROM_BIN};
    char self[PATH_MAX];
    struct slice directory = {0};
    ssize_t length = readlink("/proc/self/exe", self, sizeof(self));

    if (length < 0)
        return FAIL_ERRNO(error, "cannot find this program's own path");
    slice_cut_last((struct slice){self, (size_t)length}, '/', &directory, NULL);
    for (size_t i = 0; i < ARRAY_SIZE(places); i++)
        if (text_format(path, size, "%.*s%s/%s", SLICE_ARGS(directory), places[i], name) &&
            access(path, F_OK) == 0)
            return 0;
    return FAIL(error, -ENOENT, "%s is missing; install Postern again", path);
}

/* In /proc/PID/stat the state follows the program's name, which is in parentheses. */
bool process_is_waiting_for_disk(int directory, const char *stat_path)
{
    char storage[KIB];
    struct buffer text = BUFFER_IN(storage);
    struct slice rest;

    return file_read(directory, stat_path, &text) == 0 &&
           slice_cut_last(buffer_slice(&text), ')', NULL, &rest) && slice_starts_with(rest, " D");
}
