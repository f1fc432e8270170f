#include "cli/workspace/base/folder.h"

#include <fcntl.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/file.h"

#define JSON_SIZE_MAX (4 * PATH_LIST_MAX)

int folder_open(struct host_folder *folder, const char *path, struct error *error)
{
    struct stat info;

    if (!realpath(path, folder->path) ||
        (folder->directory = directory_open(AT_FDCWD, folder->path)) < 0 ||
        fstat(folder->directory, &info) < 0)
        return FAIL(error, -EINVAL, "cannot open the directory %s: %s", path, strerror(errno));

    const bool acts_for_owner = geteuid() == 0 && info.st_uid != 0;
    const struct passwd *account = getpwuid(acts_for_owner ? info.st_uid : geteuid());
    const char *home = acts_for_owner ? NULL : getenv("HOME");
    folder->owner = acts_for_owner ? info.st_uid : (uid_t)-1;
    folder->group = acts_for_owner ? info.st_gid : (gid_t)-1;
    if (!home)
        home = account ? account->pw_dir : "";
    TEXT_COPY(folder->home, slice_of(home));
    return 0;
}

void folder_release(struct host_folder *folder)
{
    if (folder->lock >= 0) {
        folder_remove(folder, "scratch");
        /* explicitly, because a daemon that git started may have inherited the fd */
        flock(folder->lock, LOCK_UN);
    }
    fd_close(&folder->lock);
    fd_close(&folder->state);
    fd_close(&folder->directory);
}

struct path_buffer folder_locate(const struct host_folder *folder, const char *path)
{
    return path_join(folder->state_path, slice_of(path));
}

int folder_make_directory(const struct host_folder *folder, const char *path, struct error *error)
{
    const int made =
        path_make_directories(folder->state, slice_of(path), folder->owner, folder->group);

    return made < 0 ? FAIL_CAUSE(error, made, "cannot make %s/%s", folder->state_path, path) : made;
}

int folder_create_file(const struct host_folder *folder, const char *path, struct error *error)
{
    const struct path_buffer name = path_join("", path_last(slice_of(path)));
    CLEANUP(fd_close)
    int parent =
        folder_make_directory(folder, path_join("", path_parent(slice_of(path))).text, error);

    if (parent < 0)
        return parent;
    unlinkat(parent, name.text, 0);

    CLEANUP(fd_close)
    int file = path_open(parent, slice_of(name.text), O_RDWR | O_CREAT | O_EXCL, 0644);
    if (file < 0 || fchown(file, folder->owner, folder->group) < 0)
        return FAIL_ERRNO(error, "cannot write %s/%s", folder->state_path, path);
    return fd_take(&file);
}

static int write_file(const struct host_folder *folder, const char *path, struct slice contents,
                      bool syncs, struct error *error)
{
    CLEANUP(fd_close) int file = folder_create_file(folder, path, error);

    if (file < 0)
        return file;
    if (fd_write_all(file, contents) < 0 || (syncs && fsync(file) < 0))
        return FAIL_ERRNO(error, "cannot write %s/%s", folder->state_path, path);
    return 0;
}

int folder_write(const struct host_folder *folder, const char *path, struct slice contents,
                 struct error *error)
{
    return write_file(folder, path, contents, false, error);
}

int folder_write_json(const struct host_folder *folder, const char *path, const json_t *value,
                      struct error *error)
{
    CLEANUP(json_release) json_t *escaped = json_escape(value);
    CLEANUP(free_pointer) char *text = json_dumps(escaped, JSON_COMPACT);
    char temporary[PATH_MAX];

    TEXT_FORMAT(temporary, "%s.draft", path);

    const int status =
        text ? write_file(folder, temporary, slice_of(text), true, error) : FAIL_MEMORY(error);
    if (status == 0 && renameat(folder->state, temporary, folder->state, path) < 0)
        return FAIL_ERRNO(error, "cannot write %s/%s", folder->state_path, path);
    return status;
}

int folder_read_json(const struct host_folder *folder, const char *path, json_t **value,
                     struct error *error)
{
    CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(JSON_SIZE_MAX);
    CLEANUP(fd_close) int file = path_open(folder->state, slice_of(path), O_RDONLY, 0);
    const int status = file < 0 ? file : fd_read_all(file, &text);

    if (status < 0)
        return FAIL_CAUSE(error, status, "cannot read %s/%s", folder->state_path, path);

    CLEANUP(json_release) json_t *escaped = json_loadb(text.storage, buffer_size(&text), 0, NULL);
    if (!escaped)
        return FAIL(error, -EBADMSG, "%s/%s is damaged", folder->state_path, path);
    *value = json_unescape(escaped);
    return 0;
}

void folder_remove(const struct host_folder *folder, const char *path)
{
    CLEANUP(fd_close)
    int parent = path_open(folder->state, path_parent(slice_of(path)), O_PATH | O_DIRECTORY, 0);

    ignore_result(directory_remove(parent, path_join("", path_last(slice_of(path))).text));
}
