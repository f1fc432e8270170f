/*
 * postern-runtime, an OCI runtime. It does Postern's part of a command, and then becomes the
 * runtime that it wraps, such as runc.
 */
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "cli/runtime/lifecycle.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/text.h"

/* Returns an exit status, unless this process has become the wrapped runtime. */
static int run_command(struct runtime_arguments *arguments, struct error *error)
{
    const struct slice command = slice_of(arguments->words[arguments->command_at]);
    int status = 0;

    if (slice_is(command, "delete"))
        return container_delete(arguments, error);
    if (slice_is(command, "create"))
        status = container_prepare_create(arguments, error);
    else if (slice_is(command, "start"))
        status = container_prepare_start(arguments, error);
    else if (slice_is(command, "exec"))
        status = container_prepare_exec(arguments, error);
    if (status < 0)
        return status;
    execv(arguments->program, (char *const *)arguments->words);
    return FAIL_ERRNO(error, "cannot run %s", arguments->program);
}

/* containerd shows its user the last error in the runtime's log, which is in runc's format. */
static void report_to_engine(const char *log, const struct error *error)
{
    CLEANUP(fd_close) int fd = open(log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
    CLEANUP(buffer_free) struct buffer line = BUFFER_UP_TO(8 * KIB);
    char message[sizeof(error->text)];

    text_copy_printable(message, sizeof(message), slice_of(error->text));

    CLEANUP(json_release)
    json_t *entry = json_pack("{ss ss+ so}", "level", "error", "msg", "postern: ", message, "time",
                              json_time(clock_wall_us()));
    buffer_add_json_line(&line, entry);
    if (fd >= 0)
        ignore_result(fd_write_all(fd, buffer_slice(&line)));
}

int main(int argc, char **argv)
{
    CLEANUP(runtime_arguments_free) struct runtime_arguments arguments = {0};
    struct error error;

    if (argc < 2) {
        fputs("postern-runtime " POSTERN_VERSION
              ": an OCI runtime, which a container engine runs; see docs/docker.md\n",
              stderr);
        return EXIT_FAILURE;
    }

    int status = runtime_arguments_parse(argv + 1, &arguments, &error);
    if (status == 0)
        status = run_command(&arguments, &error);
    if (status >= 0)
        return status;
    log_line("%s", error.text);
    if (arguments.log)
        report_to_engine(arguments.log, &error);
    return EXIT_FAILURE;
}
