#include "lib/files/unpack.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/files/path.h"

void unpack_into(struct unpacker *unpacker, int directory)
{
    struct stat facts;
    const bool gives_away = geteuid() == 0 && fstat(directory, &facts) == 0;

    unpacker->directory = directory;
    unpacker->owner = gives_away ? facts.st_uid : (uid_t)-1;
    unpacker->group = gives_away ? facts.st_gid : (gid_t)-1;
    TEXT_FORMAT(unpacker->draft, ".postern-%d.part", getpid());
}

int unpack_onto(struct unpacker *unpacker, const char *place, struct error *error)
{
    const struct slice whole = slice_of(place);
    char parent[PATH_MAX];
    int directory = directory_open(AT_FDCWD, place);

    if (directory == -ENOENT && slice_ends_with(whole, "/")) {
        directory = directory_make(AT_FDCWD, place, 0755);
    } else if ((directory == -ENOENT || directory == -ENOTDIR) && path_is_plain(path_last(whole))) {
        TEXT_COPY(unpacker->top, path_last(whole));
        TEXT_FORMAT(parent, "%.*s.", (int)(whole.size - strlen(unpacker->top)), place);
        directory = directory_make(AT_FDCWD, parent, 0755);
    }
    if (directory < 0)
        return FAIL_CAUSE(error, directory, "cannot write to %s", place);
    unpack_into(unpacker, directory);
    return 0;
}

static int publish(struct unpacker *unpacker)
{
    const struct timespec times[] = {{0, UTIME_NOW}, {(time_t)unpacker->reader.entry.modified, 0}};
    const int parent = unpacker->parent;

    if (fchownat(parent, unpacker->draft, unpacker->owner, unpacker->group, AT_SYMLINK_NOFOLLOW) <
            0 ||
        utimensat(parent, unpacker->draft, times, AT_SYMLINK_NOFOLLOW) < 0 ||
        renameat(parent, unpacker->draft, parent, unpacker->name) < 0)
        return errno_code();
    fd_close(&unpacker->file);
    fd_close(&unpacker->parent);
    return 0;
}

/* One that is there already keeps its mode. */
static int make_directory(const struct unpacker *unpacker, struct slice path)
{
    CLEANUP(fd_close) int found = path_open(unpacker->directory, path, O_PATH | O_DIRECTORY, 0);
    CLEANUP(fd_close)
    int made =
        found >= 0 ? -1 : path_make(unpacker->directory, path, unpacker->owner, unpacker->group);

    if (found >= 0 || made < 0)
        return found >= 0 ? 0 : made;
    return fchmod(made, unpacker->reader.entry.mode | S_IRWXU) < 0 ? errno_code() : 0;
}

static int make_entry(struct unpacker *unpacker, struct slice path)
{
    const struct tar_entry *entry = &unpacker->reader.entry;

    if (entry->kind == TAR_DIRECTORY)
        return make_directory(unpacker, path);
    unpacker->parent =
        path_make(unpacker->directory, path_parent(path), unpacker->owner, unpacker->group);
    if (unpacker->parent < 0)
        return unpacker->parent;
    TEXT_COPY(unpacker->name, path_last(path));
    if (entry->kind == TAR_SYMLINK)
        return symlinkat(entry->target, unpacker->parent, unpacker->draft) < 0 ? errno_code()
                                                                               : publish(unpacker);
    unpacker->file =
        path_open(unpacker->parent, slice_of(unpacker->draft), O_WRONLY | O_CREAT | O_EXCL, 0600);
    if (unpacker->file < 0 || fchmod(unpacker->file, entry->mode) < 0)
        return errno_code();
    return entry->size == 0 ? publish(unpacker) : 0;
}

static int take_entry(struct unpacker *unpacker, struct error *error)
{
    const struct tar_entry *entry = &unpacker->reader.entry;
    char path[PATH_MAX + NAME_MAX + 1];
    struct slice below = slice_of(entry->path);

    if (entry->kind == TAR_NOTE && unpacker->note)
        unpacker->note(entry->target);
    if (entry->kind == TAR_NOTE)
        return 0;
    if (unpacker->top[0] && !slice_cut(below, '/', NULL, &below))
        below = SLICE("");
    TEXT_FORMAT(path, "%s%s%.*s", unpacker->top, unpacker->top[0] && below.size > 0 ? "/" : "",
                SLICE_ARGS(below));
    if (entry->kind == TAR_DIRECTORY && !path[0])
        return 0;
    if (!path_is_plain(slice_of(path)) ||
        (entry->kind == TAR_SYMLINK && unpacker->distrusts_links &&
         !path_link_stays_in(slice_of(path), slice_of(entry->target), unpacker->top[0] != '\0')))
        return FAIL(error, -EINVAL, "'%.200s' in the archive leads out of it", entry->path);
    if (entry->kind == TAR_OTHER)
        return FAIL(error, -EINVAL, "'%.200s' is not a file, a directory or a symbolic link",
                    entry->path);

    int status = make_entry(unpacker, slice_of(path));
    if (status == -ELOOP)
        return FAIL(error, status, "cannot write %.400s: a symbolic link is in the way", path);
    return status < 0 ? FAIL_CAUSE(error, status, "cannot write %.400s", path) : 0;
}

static int take_data(struct unpacker *unpacker, struct slice data, struct error *error)
{
    int status = fd_write_all(unpacker->file, data);

    if (status == 0 && unpacker->reader.data_left == 0)
        status = publish(unpacker);
    return status < 0 ? FAIL_CAUSE(error, status, "cannot write %s", unpacker->name) : 0;
}

int unpack_feed(struct unpacker *unpacker, struct slice bytes, struct error *error)
{
    struct slice data;
    int status = 0;

    for (int event;
         status == 0 && (event = tar_read(&unpacker->reader, &bytes, &data)) != TAR_STARVED;)
        status = event == TAR_ENTRY  ? take_entry(unpacker, error)
                 : event == TAR_DATA ? take_data(unpacker, data, error)
                                     : FAIL(error, -EINVAL, "that is not a plain tar archive");
    return status;
}

int unpack_finish(struct unpacker *unpacker, struct error *error)
{
    return unpacker->reader.has_ended ? 0 : FAIL(error, -EINVAL, "the archive is cut short");
}

void unpacker_free(struct unpacker *unpacker)
{
    if (unpacker->parent >= 0)
        unlinkat(unpacker->parent, unpacker->draft, 0);
    fd_close(&unpacker->file);
    fd_close(&unpacker->parent);
    fd_close(&unpacker->directory);
}
