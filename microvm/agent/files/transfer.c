#include "microvm/agent/files/transfer.h"

#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/files/pack.h"
#include "lib/files/path.h"
#include "lib/files/unpack.h"
#include "microvm/agent/files/update.h"
#include "microvm/agent/files/workspace.h"
#include "microvm/protocol/transfer.h"

#define CHUNK_SIZE (64 * KIB)
#define PATH_LIST_MAX (64 * MIB)

enum {
    FD_MOUNT = 3,
    FLUSH_PAUSE_US = 50000,
};

struct agent_transfer {
    const char *path;
    char *const *paths; /* `path` and any further paths, ended by NULL */
    const struct guest_account *user;
    int mount; /* for `fill` */
    bool will_be_synced;
};

static int copy_stream(int from, int to)
{
    char chunk[CHUNK_SIZE];
    int status = 0;

    for (ssize_t got; status == 0 && (got = read(from, chunk, sizeof(chunk))) != 0;)
        status = got < 0 ? errno_code() : fd_write_all(to, (struct slice){chunk, (size_t)got});
    return status;
}

static int read_file(const struct agent_transfer *transfer, struct error *error)
{
    CLEANUP(fd_close) int file = open(transfer->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct stat info;

    if (file < 0 || fstat(file, &info) < 0)
        return FAIL_ERRNO(error, "cannot read %s", transfer->path);
    if (!S_ISREG(info.st_mode))
        return FAIL(error, -EISDIR, "%s is not a file; a directory needs format=tar",
                    transfer->path);

    const int status = copy_stream(file, STDOUT_FILENO);
    return status < 0 ? FAIL_CAUSE(error, status, "cannot read %s", transfer->path) : 0;
}

/*
 * Opens the destination as root, which can create /workspace for example, and gives the new files
 * to the user. The user could abuse that with a symbolic link, so a path that contains one is
 * opened as the user.
 */
static int open_destination(const struct agent_transfer *transfer, bool is_directory,
                            struct unpacker *unpacker, struct error *error)
{
    const struct guest_account *user = transfer->user;
    CLEANUP(fd_close) int root = directory_open(AT_FDCWD, "/");
    char full_path[PATH_MAX];

    TEXT_FORMAT(full_path, "%s/%s%s", transfer->path[0] == '/' ? "" : user->home, transfer->path,
                is_directory ? "/" : "");

    struct slice path = slice_of(full_path);
    while (slice_strip_suffix(&path, "/.") || slice_strip_suffix(&path, "/"))
        is_directory = true;
    while (slice_strip_prefix(&path, "/"))
        continue;

    int directory = is_directory ? path_make_directories(root, path, user->uid, user->gid)
                                 : path_open(root, path, O_DIRECTORY, 0);
    if (!is_directory && (directory == -ENOENT || directory == -ENOTDIR)) {
        TEXT_COPY(unpacker->top, path_last(path));
        directory = path_make_directories(root, path_parent(path), user->uid, user->gid);
    }
    if (directory == -ELOOP) {
        unpacker->top[0] = '\0';
        return account_switch_user(user, error) < 0
                   ? -EPERM
                   : unpack_set_destination(unpacker, full_path, error);
    }
    if (directory < 0)
        return FAIL_CAUSE(error, directory, "cannot write to %s", transfer->path);
    unpack_set_directory(unpacker, directory);
    if (geteuid() == 0) {
        unpacker->owner = user->uid;
        unpacker->group = user->gid;
    }
    return 0;
}

/*
 * An existing file keeps its mode, and keeps its contents until the new ones are complete. A
 * SIGTERM before the end of the input means that the upload was broken off.
 */
static int write_file(const struct agent_transfer *transfer, struct error *error)
{
    CLEANUP(unpacker_free) struct unpacker unpacker = UNPACKER_NONE;
    struct stat info = {.st_mode = 0644};
    sigset_t pending;

    sigemptyset(&pending);
    sigaddset(&pending, SIGTERM);
    sigprocmask(SIG_BLOCK, &pending, NULL);
    if (open_destination(transfer, false, &unpacker, error) < 0)
        return -EACCES;
    if (!unpacker.top[0])
        return FAIL(error, -EISDIR, "%s is a directory", transfer->path);
    fstatat(unpacker.directory, unpacker.top, &info, 0);
    unpacker.parent = fd_duplicate(unpacker.directory);
    unpacker.file =
        path_open(unpacker.parent, slice_of(unpacker.temp_name), O_WRONLY | O_CREAT | O_EXCL, 0600);
    unpacker.uses_temp_file = unpacker.is_unfinished = true;

    int status = unpacker.file < 0 ? unpacker.file : copy_stream(STDIN_FILENO, unpacker.file);
    if (status == 0 && sigpending(&pending) == 0 && sigismember(&pending, SIGTERM))
        status = -ECANCELED;
    if (status == 0 &&
        (fchown(unpacker.file, unpacker.owner, unpacker.group) < 0 ||
         fchmod(unpacker.file, info.st_mode & 0777) < 0 ||
         renameat(unpacker.parent, unpacker.temp_name, unpacker.parent, unpacker.top) < 0))
        status = errno_code();
    return status < 0 ? FAIL_CAUSE(error, status, "cannot write %s", transfer->path) : 0;
}

static int pack(const struct agent_transfer *transfer, struct error *error)
{
    CLEANUP(packer_free) struct tar_packer packer = PACKER_TO(STDOUT_FILENO);
    const int status = walk_tree(transfer->path, pack_file, &packer, error);

    return status < 0 ? status : pack_finish(&packer, error);
}

/*
 * Packs the paths that stdin lists. Takes ownership of `opened`, a directory or a negative errno.
 */
static int pack_chosen(const struct agent_transfer *transfer, int opened, struct error *error)
{
    CLEANUP(packer_free) struct tar_packer packer = PACKER_TO(STDOUT_FILENO);
    CLEANUP(buffer_free) struct buffer paths = BUFFER_UP_TO(PATH_LIST_MAX);
    CLEANUP(fd_close) int directory = opened;
    int status = directory < 0 ? directory : fd_read_all(STDIN_FILENO, &paths);

    if (status < 0)
        return FAIL_CAUSE(error, status, "cannot read %s", transfer->path);
    status = walk_paths(directory, buffer_slice(&paths), pack_file, &packer, error);
    return status < 0 ? status : pack_finish(&packer, error);
}

static int choose(const struct agent_transfer *transfer, struct error *error)
{
    return pack_chosen(transfer, directory_open(AT_FDCWD, transfer->path), error);
}

static int collect(const struct agent_transfer *transfer, struct error *error)
{
    return pack_chosen(transfer, workspace_open(transfer->path, transfer->user, O_DIRECTORY),
                       error);
}

static uint64_t nanoseconds(struct timespec time)
{
    return (uint64_t)MAX(time.tv_sec, 0) * 1000000000 + (uint64_t)time.tv_nsec;
}

static const char *name_file_type(mode_t mode)
{
    if (S_ISREG(mode))
        return "file";
    if (S_ISDIR(mode))
        return "directory";
    return S_ISLNK(mode) ? "symlink" : "other";
}

static int list_file(void *context, const struct walk_entry *file, struct error *error)
{
    CLEANUP(buffer_free) struct buffer line = BUFFER_UP_TO(64 * KIB);
    const mode_t mode = file->info.st_mode;
    char hex[2 * PATH_MAX];

    (void)context;
    buffer_add_text(&line, "{\"path\":");
    buffer_add_json_string(&line, slice_of(file->path));
    if (!utf8_is_valid(slice_of(file->path))) {
        text_to_hex(hex, slice_of(file->path));
        buffer_format(&line, ",\"path_hex\":\"%s\"", hex);
    }
    buffer_format(&line,
                  ",\"type\":\"%s\",\"mode\":%u,\"size\":%" PRIu64 ",\"modified_ns\":%" PRIu64
                  ",\"changed_ns\":%" PRIu64 "}\n",
                  name_file_type(mode), mode & 0777, (uint64_t)file->info.st_size,
                  nanoseconds(file->info.st_mtim), nanoseconds(file->info.st_ctim));
    return fwrite(line.storage, buffer_size(&line), 1, stdout) == 1
               ? 0
               : FAIL_ERRNO(error, "cannot list");
}

static int list(const struct agent_transfer *transfer, struct error *error)
{
    const int status = walk_tree(transfer->path, list_file, NULL, error);
    return fflush(stdout) != 0 ? FAIL_ERRNO(error, "cannot list") : status;
}

static void *flush_until_exit(void *directory)
{
    while (usleep(FLUSH_PAUSE_US) == 0 && syncfs(*(const int *)directory) == 0)
        continue;
    return NULL;
}

/* Syncs in the background while files arrive, so that the final sync has little left to do. */
static void start_flushing(const struct agent_transfer *transfer, const struct unpacker *unpacker)
{
    static int directory;
    pthread_t thread;

    if (!transfer->will_be_synced)
        return;
    directory = openat(unpacker->directory, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    pthread_create(&thread, NULL, flush_until_exit, &directory);
}

static int unpack(const struct agent_transfer *transfer, struct error *error)
{
    CLEANUP(unpacker_free) struct unpacker unpacker = UNPACKER_NONE;
    const int status = open_destination(transfer, true, &unpacker, error);

    start_flushing(transfer, &unpacker);
    return status < 0 ? status : unpack_read(&unpacker, STDIN_FILENO, error);
}

static int place(const struct agent_transfer *transfer, struct error *error)
{
    CLEANUP(unpacker_free) struct unpacker unpacker = UNPACKER_NONE;
    const int status = open_destination(transfer, false, &unpacker, error);

    start_flushing(transfer, &unpacker);
    return status < 0 ? status : unpack_read(&unpacker, STDIN_FILENO, error);
}

static int update(const struct agent_transfer *transfer, struct error *error)
{
    CLEANUP(unpacker_free) struct unpacker unpacker = UNPACKER_NONE;
    const int status = open_destination(transfer, true, &unpacker, error);

    start_flushing(transfer, &unpacker);
    return status < 0 ? status : update_apply(&unpacker, error);
}

static int manifest(const struct agent_transfer *transfer, struct error *error)
{
    return workspace_write_manifest(transfer->path, transfer->user, error);
}

static int fingerprint(const struct agent_transfer *transfer, struct error *error)
{
    return workspace_write_fingerprint(transfer->paths, transfer->user, error);
}

static int sync_disks(const struct agent_transfer *transfer, struct error *error)
{
    (void)transfer;
    (void)error;
    sync();
    return 0;
}

static int fill(const struct agent_transfer *transfer, struct error *error)
{
    CLEANUP(unpacker_free) struct unpacker unpacker = UNPACKER_NONE;

    if (transfer->mount < 0)
        return FAIL(error, -EROFS, "a read-only mount can be filled only before the first command");
    ignore_result(fchown(transfer->mount, transfer->user->uid, transfer->user->gid));
    unpack_set_directory(&unpacker, transfer->mount);
    return unpack_read(&unpacker, STDIN_FILENO, error);
}

/* There was no exec, so the agent's descriptors must be closed here. One would hold stdin open. */
int transfer_run(const struct guest_system *system, const struct guest_account *user,
                 char **arguments, bool will_be_synced)
{
    static const struct {
        const char *name;
        int (*run)(const struct agent_transfer *transfer, struct error *error);
        bool runs_as_user;
    } kinds[] = {
        {"read", read_file, true},     {"pack", pack, true},
        {"choose", choose, true},      {"list", list, true},
        {"write", write_file, false},  {"unpack", unpack, false},
        {"place", place, false},       {"fill", fill, false},
        {"manifest", manifest, false}, {"fingerprint", fingerprint, false},
        {"collect", collect, false},   {"update", update, false},
        {"sync", sync_disks, false},
    };
    const char *path = arguments[1] ? arguments[1] : "";
    const struct agent_transfer transfer = {
        path, arguments + 1, user,
        dup2(system->mounts[(unsigned)(path[0] - '0') % MOUNTS_MAX], FD_MOUNT), will_be_synced};
    struct error error = {.text = "there is no such transfer"};
    int status = -EINVAL;

    close_range(transfer.mount < 0 ? FD_MOUNT : FD_MOUNT + 1, ~0U, 0);
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        if (strcmp(arguments[0], kinds[i].name) == 0)
            status = kinds[i].runs_as_user && account_switch_user(user, &error) < 0
                         ? -EPERM
                         : kinds[i].run(&transfer, &error);
    if (status == 0)
        return EXIT_SUCCESS;
    fputs(error.text, stderr);
    if (status == -ENOENT)
        return TRANSFER_NOT_FOUND;
    return status == -ENOSPC ? TRANSFER_NO_SPACE : TRANSFER_REFUSED;
}
