#include "lib/files/path.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/text.h"

bool path_is_plain(struct slice path)
{
    size_t depth = 0;

    if (path.size == 0 || path.size >= PATH_MAX || slice_ends_with(path, "/") ||
        memchr(path.data, '\0', path.size))
        return false;
    for (struct slice part; slice_next(&path, '/', &part); depth++)
        if (part.size == 0 || part.size > NAME_MAX || slice_is(part, ".") || slice_is(part, ".."))
            return false;
    return depth <= PATH_DEPTH_MAX;
}

int path_compare(struct slice a, struct slice b)
{
    for (size_t i = 0; i < MIN(a.size, b.size); i++)
        if (a.data[i] != b.data[i])
            return (a.data[i] == '/' ? 0 : (uint8_t)a.data[i]) -
                   (b.data[i] == '/' ? 0 : (uint8_t)b.data[i]);
    return (a.size > b.size) - (a.size < b.size);
}

bool path_is_within(struct slice path, struct slice top)
{
    return top.size == 0 || (slice_equal(slice_head(path, top.size), top) &&
                             (path.size == top.size || path.data[top.size] == '/'));
}

struct slice path_parent(struct slice path)
{
    struct slice parent = SLICE("");

    slice_cut_last(path, '/', &parent, NULL);
    return parent;
}

struct slice path_last(struct slice path)
{
    slice_cut_last(path, '/', NULL, &path);
    return path;
}

bool path_link_stays_inside(struct slice path, struct slice target, size_t floor)
{
    size_t depth = 0;
    bool has_descended = false;

    for (size_t i = 0; i < path.size; i++)
        depth += path.data[i] == '/';
    if (target.size == 0 || target.data[0] == '/' || depth < floor)
        return false;
    for (struct slice part; slice_next(&target, '/', &part);) {
        if (!slice_is(part, ".."))
            has_descended |= part.size > 0 && !slice_is(part, ".");
        else if (has_descended || depth-- == floor)
            return false;
    }
    return true;
}

int path_open(int directory, struct slice path, int flags, mode_t mode)
{
    struct open_how how = {(unsigned)(flags | O_CLOEXEC), mode,
                           RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS};
    char text[PATH_MAX];

    if (!TEXT_COPY(text, path.size > 0 ? path : SLICE(".")))
        return -ENAMETOOLONG;

    const long fd = syscall(SYS_openat2, directory, text, &how, sizeof(how));
    return fd < 0 ? errno_code() : (int)fd;
}

int path_make_directories(int directory, struct slice path, uid_t owner, gid_t group)
{
    const int found = path_open(directory, path, O_RDONLY | O_DIRECTORY, 0);
    char name[NAME_MAX + 1];

    if (found != -ENOENT || !path_is_plain(path))
        return found;

    CLEANUP(fd_close)
    int parent = path_make_directories(directory, path_parent(path), owner, group);
    TEXT_COPY(name, path_last(path));
    if (parent < 0)
        return parent;
    if (mkdirat(parent, name, 0755) < 0 ||
        (owner != (uid_t)-1 && fchownat(parent, name, owner, group, AT_SYMLINK_NOFOLLOW) < 0))
        return errno_code();
    return path_open(parent, slice_of(name), O_RDONLY | O_DIRECTORY, 0);
}

int path_open_in_root(int root, const char *path)
{
    struct open_how how = {O_RDONLY | O_NONBLOCK | O_CLOEXEC, 0,
                           RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    CLEANUP(fd_close) int fd = (int)syscall(SYS_openat2, root, path, &how, sizeof(how));
    struct stat info;

    if (fd < 0 || fstat(fd, &info) < 0)
        return errno_code();
    return S_ISREG(info.st_mode) ? fd_take(&fd) : -EINVAL;
}

int path_read_in_root(int root, const char *path, struct buffer *contents)
{
    CLEANUP(fd_close) int fd = path_open_in_root(root, path);
    return fd < 0 ? fd : fd_read_all(fd, contents);
}
