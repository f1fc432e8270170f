#include "supervisor/processes/programs.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/text.h"
#include "lib/confine/process.h"

static int find_installed(unsigned program, char *path, size_t size, struct error *error)
{
    char name[64];

    TEXT_FORMAT(name, "postern-%s",
                program == PROGRAM_FOLLOWER ? "follower" : role_describe(program)->name);
    return process_find_own_program(name, path, size, error);
}

void programs_open(struct worker_programs *programs)
{
    char path[PATH_MAX];

    for (unsigned program = 0; program < PROGRAM_COUNT; program++)
        programs->files[program] =
            find_installed(program, path, sizeof(path), &(struct error){0}) < 0
                ? -1
                : open(path, O_PATH | O_CLOEXEC);
}

int programs_find(const struct worker_programs *programs, unsigned program, char *path, size_t size,
                  struct error *error)
{
    const int status = find_installed(program, path, size, error);
    struct stat original, installed;

    if (fstat(programs->files[program], &original) < 0)
        return status;
    if (status < 0 || stat(path, &installed) < 0 || installed.st_dev != original.st_dev ||
        installed.st_ino != original.st_ino)
        text_format(path, size, "/proc/%d/fd/%d", getpid(), programs->files[program]);
    return 0;
}
