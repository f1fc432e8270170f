#include "cli/workspace/base/paths.h"

#include <unistd.h>

struct path_buffer path_join(const char *directory, struct slice rest)
{
    struct path_buffer joined;

    if (!TEXT_FORMAT(joined.text, "%s%s%.*s", directory, directory[0] && rest.size ? "/" : "",
                     SLICE_ARGS(rest)))
        memset(joined.text, '?', sizeof(joined.text) - 1);
    return joined;
}

struct path_buffer path_make_absolute(const char *path)
{
    char here[PATH_MAX] = "";

    if (path[0] != '/' && !getcwd(here, sizeof(here)))
        here[0] = '\0';
    return path_join(here, slice_of(path));
}
