/* `probe`: succeeds if `node` has lately renewed one of the files in its status directory. */
#include <sys/stat.h>
#include <time.h>

#include "cli/kubernetes/commands.h"

enum {
    AGE_MAX_SECONDS = 30
};

int run_probe(char **operands, struct error *error)
{
    struct stat file;

    if (stat(operands[0], &file) < 0 || time(NULL) - file.st_mtime > AGE_MAX_SECONDS)
        return FAIL(error, -EAGAIN, "%s is missing or old; the container's log has the cause",
                    operands[0]);
    return 0;
}
