#include "lib/files/unpack.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/files/path.h"

#define READ_SIZE (256 * KIB)

void unpack_set_directory(struct unpacker *unpacker, int directory)
{
    struct stat info;
    const bool changes_owner = geteuid() == 0 && fstat(directory, &info) == 0;

    unpacker->directory = directory;
    unpacker->owner = changes_owner ? info.st_uid : (uid_t)-1;
    unpacker->group = changes_owner ? info.st_gid : (gid_t)-1;
    TEXT_FORMAT(unpacker->temp_name, ".postern-%d.part", getpid());
}

int unpack_set_destination(struct unpacker *unpacker, const char *destination, struct error *error)
{
    const struct slice destination_text = slice_of(destination);
    char parent[PATH_MAX];
    int directory = directory_open(AT_FDCWD, destination);

    if (directory == -ENOENT && slice_ends_with(destination_text, "/")) {
        directory = directory_make(AT_FDCWD, destination, 0755);
    } else if ((directory == -ENOENT || directory == -ENOTDIR) &&
               path_is_plain(path_last(destination_text))) {
        TEXT_COPY(unpacker->top, path_last(destination_text));
        TEXT_FORMAT(parent, "%.*s.", (int)(destination_text.size - strlen(unpacker->top)),
                    destination);
        directory = directory_make(AT_FDCWD, parent, 0755);
    }
    if (directory < 0)
        return FAIL_CAUSE(error, directory, "cannot write to %s", destination);
    unpack_set_directory(unpacker, directory);
    return 0;
}

int unpack_commit_temp_file(struct unpacker *unpacker)
{
    if (renameat(unpacker->parent, unpacker->temp_name, unpacker->parent, unpacker->name) < 0)
        return errno_code();
    unpacker->is_unfinished = false;
    return 0;
}

static const char *current_name(const struct unpacker *unpacker)
{
    return unpacker->uses_temp_file ? unpacker->temp_name : unpacker->name;
}

static void remove_unfinished(struct unpacker *unpacker)
{
    if (unpacker->is_unfinished)
        unlinkat(unpacker->parent, current_name(unpacker), 0);
    unpacker->is_unfinished = false;
}

static int set_attributes(const struct unpacker *unpacker)
{
    const struct tar_entry *entry = &unpacker->reader.entry;
    const struct timespec times[] = {{0, UTIME_NOW}, {(time_t)entry->modified, 0}};
    const int parent = unpacker->parent, file = unpacker->file;
    const bool changes_owner = unpacker->owner != (uid_t)-1;

    if (file < 0) { /* a symlink */
        const char *name = current_name(unpacker);
        if (fchownat(parent, name, unpacker->owner, unpacker->group, AT_SYMLINK_NOFOLLOW) < 0 ||
            utimensat(parent, name, times, AT_SYMLINK_NOFOLLOW) < 0)
            return errno_code();
        return 0;
    }
    if ((changes_owner && fchown(file, unpacker->owner, unpacker->group) < 0) ||
        (unpacker->uses_temp_file && fchmod(file, entry->mode) < 0) || futimens(file, times) < 0)
        return errno_code();
    return 0;
}

static int finish_entry(struct unpacker *unpacker)
{
    int status = set_attributes(unpacker);

    fd_close(&unpacker->file);
    if (status == 0 && !unpacker->uses_temp_file)
        unpacker->is_unfinished = false;
    else if (status == 0 && unpacker->on_temp_file)
        status = unpacker->on_temp_file(unpacker, slice_of(unpacker->path));
    else if (status == 0)
        status = unpack_commit_temp_file(unpacker);
    remove_unfinished(unpacker);
    return status;
}

static bool is_in_new_directory(const struct unpacker *unpacker, struct slice path)
{
    return unpacker->newest_directory[0] &&
           path_is_within(path, slice_of(unpacker->newest_directory));
}

/* An existing directory keeps its mode. */
static int make_directory(struct unpacker *unpacker, struct slice path)
{
    CLEANUP(fd_close) int found = path_open(unpacker->directory, path, O_PATH | O_DIRECTORY, 0);

    if (found >= 0)
        return 0;

    CLEANUP(fd_close)
    int made = path_make_directories(unpacker->directory, path, unpacker->owner, unpacker->group);
    if (made < 0)
        return made;
    if (unpacker->writes_in_place_if_new && !is_in_new_directory(unpacker, path))
        TEXT_COPY(unpacker->newest_directory, path);
    return fchmod(made, unpacker->reader.entry.mode | S_IRWXU) < 0 ? errno_code() : 0;
}

/* The parent stays open, because the next file is probably in the same directory. */
static int open_parent(struct unpacker *unpacker, struct slice parent)
{
    if (unpacker->parent >= 0 && slice_is(parent, unpacker->parent_path))
        return 0;
    fd_close(&unpacker->parent);
    unpacker->parent =
        path_make_directories(unpacker->directory, parent, unpacker->owner, unpacker->group);
    TEXT_COPY(unpacker->parent_path, parent);
    return MIN(unpacker->parent, 0);
}

static int make_entry(struct unpacker *unpacker, struct slice path)
{
    const struct tar_entry *entry = &unpacker->reader.entry;

    if (entry->kind == TAR_DIRECTORY)
        return make_directory(unpacker, path);
    if (entry->kind == TAR_OTHER) {
        fd_close(&unpacker->parent); /* the callback may remove that directory */
        return unpacker->on_special(unpacker, path);
    }

    const int status = open_parent(unpacker, path_parent(path));
    if (status < 0)
        return status;
    TEXT_COPY(unpacker->name, path_last(path));
    unpacker->uses_temp_file = entry->comment[0] || !is_in_new_directory(unpacker, path);
    if (entry->kind == TAR_FILE) {
        unpacker->file =
            path_open(unpacker->parent, slice_of(current_name(unpacker)),
                      O_WRONLY | O_CREAT | O_EXCL, unpacker->uses_temp_file ? 0600 : entry->mode);
        if (unpacker->file < 0)
            return unpacker->file;
    } else if (symlinkat(entry->target, unpacker->parent, current_name(unpacker)) < 0) {
        return errno_code();
    }
    unpacker->is_unfinished = true;
    return entry->size == 0 ? finish_entry(unpacker) : 0;
}

static int unpack_entry(struct unpacker *unpacker, struct error *error)
{
    const struct tar_entry *entry = &unpacker->reader.entry;
    const char *path = unpacker->path;
    struct slice below = slice_of(entry->path);

    if (entry->kind == TAR_NOTE && unpacker->on_note)
        unpacker->on_note(entry->target);
    if (entry->kind == TAR_NOTE)
        return 0;
    if (unpacker->top[0] && !slice_cut(below, '/', NULL, &below))
        below = SLICE("");
    TEXT_FORMAT(unpacker->path, "%s%s%.*s", unpacker->top,
                unpacker->top[0] && below.size > 0 ? "/" : "", SLICE_ARGS(below));
    if (entry->kind == TAR_DIRECTORY && !path[0])
        return 0;
    if (!path_is_plain(slice_of(path)) ||
        (entry->kind == TAR_SYMLINK && unpacker->rejects_escaping_links &&
         !path_link_stays_inside(slice_of(path), slice_of(entry->target),
                                 unpacker->top[0] != '\0')))
        return FAIL(error, -EINVAL, "'%.200s' in the archive leads out of it", entry->path);
    if (entry->kind == TAR_OTHER && !unpacker->on_special)
        return FAIL(error, -EINVAL, "'%.200s' is not a file, a directory or a symbolic link",
                    entry->path);

    int status = make_entry(unpacker, slice_of(path));
    if (status == -ELOOP)
        return FAIL(error, status, "cannot write %.400s: a symbolic link is in the way", path);
    return status < 0 ? FAIL_CAUSE(error, status, "cannot write %.400s", path) : 0;
}

static int unpack_data(struct unpacker *unpacker, struct slice data, struct error *error)
{
    int status = fd_write_all(unpacker->file, data);

    if (status == 0 && unpacker->reader.data_left == 0)
        status = finish_entry(unpacker);
    return status < 0 ? FAIL_CAUSE(error, status, "cannot write %s", unpacker->name) : 0;
}

int unpack_feed(struct unpacker *unpacker, struct slice bytes, struct error *error)
{
    for (;;) {
        struct slice data;
        const int event = tar_read(&unpacker->reader, &bytes, &data);
        if (event == TAR_NEED_INPUT)
            return 0;
        if (event < 0)
            return FAIL(error, -EINVAL, "that is not a plain tar archive");

        const int status =
            event == TAR_ENTRY ? unpack_entry(unpacker, error) : unpack_data(unpacker, data, error);
        if (status != 0)
            return status;
    }
}

int unpack_finish(struct unpacker *unpacker, struct error *error)
{
    return unpacker->reader.has_ended ? 0 : FAIL(error, -EINVAL, "the archive is cut short");
}

int unpack_read(struct unpacker *unpacker, int input, struct error *error)
{
    CLEANUP(free_pointer) char *chunk = malloc(READ_SIZE);
    int status = chunk ? 0 : FAIL_MEMORY(error);

    for (ssize_t got; status == 0 && (got = read(input, chunk, READ_SIZE)) > 0;)
        status = unpack_feed(unpacker, (struct slice){chunk, (size_t)got}, error);
    return status < 0 ? status : unpack_finish(unpacker, error);
}

void unpacker_free(struct unpacker *unpacker)
{
    remove_unfinished(unpacker);
    fd_close(&unpacker->file);
    fd_close(&unpacker->parent);
    fd_close(&unpacker->directory);
}
