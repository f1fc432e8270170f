#include "microvm/agent/files/workspace.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/files/manifest.h"
#include "lib/files/path.h"

#define FLUSH_SIZE (64 * KIB)

enum {
    CLOCK_TICK_US = 10000,
    CLOCK_WAITS_MAX = 100,
};

struct workspace_scan {
    struct buffer *out; /* NULL if only the fingerprint is wanted */
    uint64_t fingerprint;
    unsigned clock_waits;
    int status; /* of the writes to stdout */
    char path[PATH_MAX];
};

int workspace_open(const char *path, const struct guest_account *user, int flags)
{
    CLEANUP(fd_close) int root = directory_open(AT_FDCWD, "/");
    char full_path[PATH_MAX];

    TEXT_FORMAT(full_path, "%s/%s", path[0] == '/' ? "" : user->home, path);

    struct slice relative = slice_of(full_path);
    while (slice_strip_prefix(&relative, "/"))
        continue;

    const int opened = path_open(root, relative, flags, 0);
    if (opened != -ELOOP)
        return opened;
    if (account_switch_user(user, &(struct error){0}) < 0)
        return -EPERM;

    const int followed = open(full_path, flags | O_CLOEXEC);
    return followed < 0 ? errno_code() : followed;
}

static void flush(struct workspace_scan *scan)
{
    if (scan->status == 0)
        scan->status = fd_write_all(STDOUT_FILENO, buffer_slice(scan->out));
    buffer_clear(scan->out);
}

static void add_record(struct workspace_scan *scan, const struct manifest_record *record)
{
    scan->fingerprint += manifest_record_hash(record);
    if (!scan->out)
        return;
    manifest_write(record, scan->out);
    if (buffer_size(scan->out) >= FLUSH_SIZE)
        flush(scan);
}

/* A file that changed in the current clock tick could change again and keep its stamp. */
static bool was_changed_just_now(const struct stat *info)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    return info->st_ctim.tv_sec == now.tv_sec && info->st_ctim.tv_nsec >= now.tv_nsec;
}

/*
 * Makes the entry readable if needed. Under process isolation the agent is not root, but a file's
 * owner can change its mode.
 */
static int stat_entry(struct workspace_scan *scan, int parent, const char *name, struct stat *info)
{
    static const mode_t to_list = S_IRUSR | S_IXUSR;

    if (fstatat(parent, name, info, AT_SYMLINK_NOFOLLOW) < 0)
        return errno_code();

    const mode_t needed = S_ISDIR(info->st_mode) ? to_list : S_IRUSR;
    if ((info->st_mode & needed) != needed && geteuid() != 0 &&
        (fchmodat(parent, name, (info->st_mode & 07777) | needed, 0) < 0 ||
         fstatat(parent, name, info, AT_SYMLINK_NOFOLLOW) < 0))
        return errno_code();
    if (!S_ISDIR(info->st_mode) && was_changed_just_now(info) &&
        scan->clock_waits++ < CLOCK_WAITS_MAX)
        usleep(CLOCK_TICK_US);
    return 0;
}

static bool children_fit(const struct workspace_scan *scan,
                         const struct directory_listing *children, unsigned depth)
{
    const size_t used = strlen(scan->path) + 1;

    for (size_t i = 0; i < children->count; i++)
        if (depth == PATH_DEPTH_MAX || used + strlen(children->names[i]) >= PATH_MAX)
            return false;
    return true;
}

static void scan_entry(struct workspace_scan *scan, int parent, const char *name, unsigned depth);

static void scan_children(struct workspace_scan *scan, int directory,
                          const struct directory_listing *children, unsigned depth)
{
    const size_t length = strlen(scan->path), start = length > 0 ? length + 1 : 0;

    for (size_t i = 0; scan->status == 0 && i < children->count; i++) {
        scan->path[length] = '/';
        text_copy(scan->path + start, PATH_MAX - start, slice_of(children->names[i]));
        scan_entry(scan, directory, children->names[i], depth + 1);
    }
}

/* An unreadable entry is listed as such, so that the host does not think it was deleted. */
static void scan_entry(struct workspace_scan *scan, int parent, const char *name, unsigned depth)
{
    const struct manifest_record unreadable = {MANIFEST_UNREADABLE, .path = slice_of(scan->path)};
    CLEANUP(listing_free) struct directory_listing children = {0};
    CLEANUP(fd_close) int directory = -1;
    struct stat info;
    int status = stat_entry(scan, parent, name, &info);

    if (status == 0 && S_ISDIR(info.st_mode)) {
        directory = path_open(parent, slice_of(name), O_RDONLY | O_DIRECTORY, 0);
        status = directory < 0 ? directory : directory_list(directory, "", &children);
    }
    if (status == -ENOENT)
        return;
    if (status < 0 || !children_fit(scan, &children, depth)) {
        add_record(scan, &unreadable);
        return;
    }

    const struct manifest_record record = manifest_record_from_stat(slice_of(scan->path), &info);
    add_record(scan, &record);
    scan_children(scan, directory, &children, depth);
}

static int scan_top(struct workspace_scan *scan, const char *path, const struct guest_account *user,
                    struct error *error)
{
    CLEANUP(fd_close) int top = workspace_open(path, user, O_PATH);
    CLEANUP(listing_free) struct directory_listing children = {0};
    struct stat info;

    if (top == -ENOENT || top == -ENOTDIR)
        return 0;
    if (top < 0 || fstat(top, &info) < 0)
        return FAIL_CAUSE(error, top < 0 ? top : errno_code(), "cannot read %s", path);
    if (!S_ISDIR(info.st_mode)) {
        const struct manifest_record record = manifest_record_from_stat(SLICE(""), &info);
        scan->fingerprint += manifest_record_hash(&record);
        return scan->out ? FAIL(error, -ENOTDIR, "%s is not a directory", path) : 0;
    }

    int status = directory_list(top, "", &children);
    if (status == -EACCES && chdir(user->home) == 0 &&
        chmod(path, (info.st_mode & 07777) | S_IRUSR | S_IXUSR) == 0)
        status = directory_list(top, "", &children);
    if (status < 0)
        return FAIL_CAUSE(error, status, "cannot list %s", path);
    scan->path[0] = '\0';
    scan_children(scan, top, &children, 0);
    return 0;
}

int workspace_write_manifest(const char *path, const struct guest_account *user,
                             struct error *error)
{
    CLEANUP(buffer_free) struct buffer out = BUFFER_UP_TO(FLUSH_SIZE + MANIFEST_RECORD_MAX);
    struct workspace_scan scan = {.out = &out};
    const int status = scan_top(&scan, path, user, error);

    if (status < 0)
        return status;
    manifest_write(&(struct manifest_record){MANIFEST_END, .stamp = scan.fingerprint}, &out);
    flush(&scan);
    return scan.status < 0 ? FAIL_CAUSE(error, scan.status, "cannot list %s", path) : 0;
}

int workspace_write_fingerprint(char *const *paths, const struct guest_account *user,
                                struct error *error)
{
    struct workspace_scan scan = {0};

    for (; *paths; paths++) {
        const int status = scan_top(&scan, *paths, user, error);
        if (status < 0)
            return status;
    }
    return dprintf(STDOUT_FILENO, "%016" PRIx64 "\n", scan.fingerprint) < 0
               ? FAIL_ERRNO(error, "cannot write the fingerprint")
               : 0;
}
