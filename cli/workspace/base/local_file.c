#include "cli/workspace/base/local_file.h"

#include <fcntl.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "lib/base/file.h"

enum {
    FRESH_SECONDS = 2, /* the coarsest timestamp resolution of any file system */
    STEM_MAX = 200,
    NUMBERED_NAMES_MAX = 1000,
};

/* An open parent directory, and a name in it. */
struct located_name {
    int parent;
    char name[NAME_MAX + 1];
};

static struct located_name open_entry(struct file_location location)
{
    struct located_name entry = {.parent = path_open(location.directory, path_parent(location.path),
                                                     O_PATH | O_DIRECTORY, 0)};

    TEXT_COPY(entry.name, path_last(location.path));
    return entry;
}

static void close_entry(struct located_name *entry)
{
    fd_close(&entry->parent);
}

static enum manifest_kind read_kind(const struct located_name *entry, struct stat *info)
{
    int status = entry->parent;

    if (status >= 0 && fstatat(entry->parent, entry->name, info, AT_SYMLINK_NOFOLLOW) < 0)
        status = errno_code();
    if (status == -ENOENT || status == -ENOTDIR || status == -ELOOP)
        return MANIFEST_ABSENT;
    return status < 0 ? MANIFEST_UNREADABLE : manifest_record_from_stat(SLICE(""), info).kind;
}

enum manifest_kind local_file_kind(int directory, struct slice path)
{
    CLEANUP(close_entry)
    struct located_name entry = open_entry((struct file_location){directory, path});
    struct stat info;

    return read_kind(&entry, &info);
}

uint64_t local_file_stamp(const struct stat *info)
{
    return info->st_ctime + FRESH_SECONDS > time(NULL)
               ? 0
               : manifest_record_from_stat(SLICE(""), info).stamp;
}

static int compute_digest(const struct located_name *entry, enum manifest_kind kind,
                          struct digest *digest)
{
    CLEANUP(hasher_free) struct hasher *hasher = hasher_new();
    char block[64 * KIB];
    ssize_t got = -1;

    if (!hasher)
        return -ENOMEM;
    if (kind == MANIFEST_SYMLINK) {
        got = readlinkat(entry->parent, entry->name, block, sizeof(block));
        hasher_add(hasher, (struct slice){block, (size_t)MAX(got, 0)});
    } else {
        CLEANUP(fd_close) int file = path_open(entry->parent, slice_of(entry->name), O_NONBLOCK, 0);
        while ((got = read(file, block, sizeof(block))) > 0)
            hasher_add(hasher, (struct slice){block, (size_t)got});
    }
    *digest = hasher_finish(hasher);
    return got < 0 ? -EIO : 0;
}

struct local_file local_file_examine(int directory, struct slice path)
{
    CLEANUP(close_entry)
    struct located_name entry = open_entry((struct file_location){directory, path});
    struct stat info = {0};
    struct local_file file = {.kind = read_kind(&entry, &info)};

    file.mode = info.st_mode & 0777;
    if (!manifest_kind_has_contents(file.kind))
        return file;
    file.size = (uint64_t)info.st_size;
    file.stamp = local_file_stamp(&info);
    if (compute_digest(&entry, file.kind, &file.digest) < 0)
        file.kind = MANIFEST_UNREADABLE;
    return file;
}

struct path_buffer local_file_name_beside(int directory, struct slice path, const char *suffix)
{
    const struct path_buffer parent = path_join("", path_parent(path));
    const struct slice stem = slice_head(path_last(path), STEM_MAX);
    struct path_buffer beside;
    char name[NAME_MAX + 1];

    for (unsigned number = 1; number <= NUMBERED_NAMES_MAX; number++) {
        TEXT_FORMAT(name, number == 1 ? "%.*s.%s" : "%.*s.%s.%u", SLICE_ARGS(stem), suffix, number);
        beside = path_join(parent.text, slice_of(name));
        if (local_file_kind(directory, slice_of(beside.text)) == MANIFEST_ABSENT)
            break;
    }
    return beside;
}

static int copy_entry(int from, const char *name, int to, const char *new_name, bool syncs);

static int copy_children(int from, int to, bool syncs)
{
    CLEANUP(listing_free) struct directory_listing children = {0};
    int status = directory_list(from, "", &children);

    for (size_t i = 0; status == 0 && i < children.count; i++)
        status = copy_entry(from, children.names[i], to, children.names[i], syncs);
    return status;
}

static int copy_contents(int from, const char *name, int to, const char *new_name,
                         const struct stat *info, bool syncs)
{
    const bool is_directory = S_ISDIR(info->st_mode);

    if (is_directory && mkdirat(to, new_name, 0700) < 0)
        return errno_code();

    CLEANUP(fd_close) int original = path_open(from, slice_of(name), O_NONBLOCK, 0);
    CLEANUP(fd_close)
    int copy = is_directory ? path_open(to, slice_of(new_name), O_DIRECTORY, 0)
                            : path_open(to, slice_of(new_name), O_WRONLY | O_CREAT | O_EXCL, 0600);
    if (original < 0 || copy < 0)
        return MIN(original, copy);

    const int status =
        is_directory ? copy_children(original, copy, syncs) : fd_copy(original, copy);
    if (status == 0 && (fchmod(copy, info->st_mode & 0777) < 0 || (syncs && fsync(copy) < 0)))
        return errno_code();
    return status;
}

static int copy_entry(int from, const char *name, int to, const char *new_name, bool syncs)
{
    char target[PATH_MAX] = "";
    struct stat info;
    int status = 0;

    if (fstatat(from, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return errno_code();
    if (S_ISREG(info.st_mode) || S_ISDIR(info.st_mode))
        status = copy_contents(from, name, to, new_name, &info, syncs);
    else if (readlinkat(from, name, target, sizeof(target) - 1) < 0 ||
             symlinkat(target, to, new_name) < 0)
        status = errno_code();
    if (status == 0 && geteuid() == 0)
        ignore_result(fchownat(to, new_name, info.st_uid, info.st_gid, AT_SYMLINK_NOFOLLOW));
    if (status == 0)
        utimensat(to, new_name, (const struct timespec[]){info.st_atim, info.st_mtim},
                  AT_SYMLINK_NOFOLLOW);
    return status;
}

static int copy_atomically(const struct located_name *from, const struct located_name *to,
                           bool syncs)
{
    int status = directory_remove(to->parent, LOCAL_FILE_TEMPORARY);

    if (status == 0)
        status = copy_entry(from->parent, from->name, to->parent, LOCAL_FILE_TEMPORARY, syncs);
    if (status == 0 && renameat(to->parent, LOCAL_FILE_TEMPORARY, to->parent, to->name) < 0)
        status = errno_code();
    if (status < 0)
        ignore_result(directory_remove(to->parent, LOCAL_FILE_TEMPORARY));
    return status;
}

static int check_destination_free(const struct located_name *from, const struct located_name *to)
{
    struct stat info;

    if (from->parent < 0 || to->parent < 0)
        return MIN(from->parent, to->parent);
    return read_kind(to, &info) == MANIFEST_ABSENT ? 0 : -EEXIST;
}

int local_file_copy(struct file_location from, struct file_location to)
{
    CLEANUP(close_entry)
    struct located_name source = open_entry(from), destination = open_entry(to);
    const int status = check_destination_free(&source, &destination);

    return status < 0 ? status : copy_atomically(&source, &destination, false);
}

int local_file_move(struct file_location from, struct file_location to)
{
    CLEANUP(close_entry)
    struct located_name source = open_entry(from), destination = open_entry(to);
    int status = check_destination_free(&source, &destination);

    if (status < 0 ||
        renameat(source.parent, source.name, destination.parent, destination.name) == 0)
        return status;
    if (errno != EXDEV)
        return errno_code();
    status = copy_atomically(&source, &destination, true);
    if (status == 0)
        status = local_file_sync(destination.parent, SLICE(""));
    return status < 0 ? status : directory_remove(source.parent, source.name);
}

int local_file_sync(int directory, struct slice path)
{
    CLEANUP(fd_close) int file = path_open(directory, path, O_NONBLOCK, 0);

    if (file < 0)
        return file == -ELOOP ? 0 : file;
    return fsync(file) < 0 ? errno_code() : 0;
}
