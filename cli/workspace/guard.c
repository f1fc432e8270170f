#include "cli/workspace/guard.h"

#include <fcntl.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/files/path.h"

enum {
    LINKS_MAX = 40 /* as many as Linux follows */
};

struct way {
    struct workspace *workspace;
    char reached[PATH_MAX]; /* absolute and free of links; empty at the root */
    unsigned links;
};

static void note(const struct way *way)
{
    const struct slice reached = slice_of(way->reached), top = slice_of(way->workspace->path);

    if (path_is_within(reached, top) && reached.size > top.size + 1)
        set_put(way->workspace->guarded, slice_skip(reached, top.size + 1), json_true());
}

static void go_up(struct way *way)
{
    char *slash = strrchr(way->reached, '/');

    if (slash)
        *slash = '\0';
}

static void follow(struct way *way, struct slice path)
{
    char target[PATH_MAX];

    if (slice_starts_with(path, "/"))
        way->reached[0] = '\0';
    for (struct slice part; slice_next(&path, '/', &part);) {
        const size_t size = strlen(way->reached);
        if (slice_is(part, ".."))
            go_up(way);
        if (!path_is_plain(part) || size + 1 + part.size >= sizeof(way->reached))
            continue;
        way->reached[size] = '/';
        text_copy(way->reached + size + 1, sizeof(way->reached) - size - 1, part);

        const ssize_t target_size = readlink(way->reached, target, sizeof(target));
        if (target_size > 0 && way->links++ < LINKS_MAX) {
            note(way);
            go_up(way);
            follow(way, (struct slice){target, (size_t)target_size});
        }
    }
}

static struct way guard(struct workspace *workspace, const char *base, struct slice path)
{
    struct way way = {.workspace = workspace};

    follow(&way, slice_of(base));
    follow(&way, path);
    note(&way);
    return way;
}

void guard_path(struct workspace *workspace, const char *base, struct slice path)
{
    guard(workspace, base, path);
}

void guard_directory(struct workspace *workspace, const char *base, struct slice path)
{
    const struct way way = guard(workspace, base, path);
    CLEANUP(fd_close) int directory = directory_open(AT_FDCWD, way.reached);
    CLEANUP(listing_free) struct listing entries = {0};

    ignore_result(directory_list(directory, "", &entries));
    for (size_t i = 0; i < entries.count; i++)
        guard(workspace, way.reached, slice_of(entries.names[i]));
}
