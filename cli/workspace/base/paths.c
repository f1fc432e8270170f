#include "cli/workspace/base/paths.h"

struct path_buffer path_join(const char *directory, struct slice rest)
{
    struct path_buffer joined;

    if (!TEXT_FORMAT(joined.text, "%s%s%.*s", directory, directory[0] && rest.size ? "/" : "",
                     SLICE_ARGS(rest)))
        memset(joined.text, '?', sizeof(joined.text) - 1);
    return joined;
}
