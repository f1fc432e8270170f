/*
 * `postern serve`, `postern doctor` and the commands that only read start this program as:
 *
 *     postern-supervisor STATE_DIR CONFIG_OR_EMPTY MODE
 *
 * So does the service's reload. MODE is "stay", or one of the words below.
 */
#include <errno.h>
#include <limits.h>
#include <unistd.h>

#include "lib/base/log.h"
#include "lib/base/text.h"
#include "supervisor/supervisor.h"

static enum supervisor_mode parse_mode(const char *word)
{
    if (strcmp(word, "exit-when-idle") == 0)
        return SUPERVISOR_SERVE_UNTIL_IDLE;
    if (strcmp(word, "take-over") == 0)
        return SUPERVISOR_TAKE_OVER;
    if (strcmp(word, "check-take-over") == 0)
        return SUPERVISOR_CHECK_TAKE_OVER;
    if (strcmp(word, "rehearse") == 0)
        return SUPERVISOR_SELF_TEST;
    if (strcmp(word, "read") == 0)
        return SUPERVISOR_READ_LOG;
    if (strcmp(word, "read-cache") == 0)
        return SUPERVISOR_READ_CACHE;
    return SUPERVISOR_SERVE;
}

/* The config is read again on SIGHUP, after the working directory has changed. */
static const char *make_absolute(const char *path)
{
    static char absolute[2 * PATH_MAX];
    char directory[PATH_MAX];

    if (path[0] != '/' && getcwd(directory, sizeof(directory)) &&
        TEXT_FORMAT(absolute, "%s/%s", directory, path))
        return absolute;
    return path;
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        log_line("this program is part of 'postern serve', which starts it");
        return SUPERVISOR_EXIT_BAD_INPUT;
    }
    program_invocation_short_name = (char *)"postern";
    return supervisor_run(parse_mode(argv[3]), argv[1], argv[2][0] ? make_absolute(argv[2]) : NULL);
}
