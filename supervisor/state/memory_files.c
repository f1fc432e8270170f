#include "supervisor/state/memory_files.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/audit/ring.h"
#include "lib/base/clock.h"
#include "lib/base/digest.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/confine/process.h"
#include "lib/worker/counters.h"

#define RING_SUFFIX ".ring"
#define PARTIAL ".partial"

enum {
    SAVE_EVERY_MS = 10000
};

/*
 * Derives the path in /dev/shm. A copy of the state directory gets a different path, and so does a
 * state directory that was wiped and created again.
 */
static void choose_path(struct memory_files *files)
{
    char storage[2 * CONFIG_PATH_MAX];
    struct buffer key = BUFFER_IN(storage);
    struct statx info = {0};

    statx(files->state->rings, "supervisor-0" RING_SUFFIX, 0, STATX_INO | STATX_BTIME, &info);
    buffer_add_text(&key, files->state->path);
    buffer_add(&key, SLICE_OF_OBJECT(info.stx_ino));
    buffer_add(&key, SLICE_OF_OBJECT(info.stx_btime));

    const struct digest digest = digest_of(buffer_slice(&key));
    TEXT_FORMAT(files->path, "/dev/shm/postern-%.16s", digest_format(&digest).text);
}

/* Any user can create files in /dev/shm, so whatever has this name may belong to someone else. */
static int make_directory(const char *path)
{
    struct stat info;

    if (lstat(path, &info) == 0 && (info.st_uid != geteuid() || !S_ISDIR(info.st_mode)))
        ignore_result(directory_remove(AT_FDCWD, path));
    mkdir(path, 0700);

    CLEANUP(fd_close) int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &info) < 0)
        return errno_code();
    return info.st_uid == geteuid() ? fd_take(&fd) : -EPERM;
}

static bool exists(int directory, const char *name)
{
    return faccessat(directory, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

/* `original` is relative to the state directory. */
static int link_to_original(const struct memory_files *files, const char *name,
                            const char *original)
{
    char target[PATH_MAX];

    TEXT_FORMAT(target, "%s/%s", files->state->path, original);
    return symlinkat(target, files->directory, name) < 0 ? errno_code() : 0;
}

static int map_ring(int directory, const char *name, struct ring *ring)
{
    CLEANUP(fd_close) int fd = openat(directory, name, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
    return fd < 0 ? errno_code() : ring_map(ring, fd);
}

static int copy_ring_to_memory(const struct memory_files *files, const char *name)
{
    const int directory = files->directory;
    CLEANUP(ring_unmap) struct ring original = {0}, copy = {0};
    int status = map_ring(files->state->rings, name, &original);

    if (status < 0)
        return status;

    CLEANUP(fd_close) int fd = ring_create(directory, PARTIAL, original.capacity);
    if ((status = fd < 0 ? fd : ring_map(&copy, fd)) == 0) {
        ring_copy(&original, &copy);
        status = renameat(directory, PARTIAL, directory, name) < 0 ? errno_code() : 0;
    }
    unlinkat(directory, PARTIAL, 0);
    return status;
}

/* After a power cut the original is used again, and must not repeat what the copy has logged. */
static void retire_original_ring(const struct memory_files *files, const char *name)
{
    CLEANUP(ring_unmap) struct ring original = {0}, copy = {0};

    if (map_ring(files->directory, name, &copy) == 0 &&
        map_ring(files->state->rings, name, &original) == 0) {
        ring_retire(&original, &copy);
        ignore_result(ring_sync(&original));
    }
}

static bool is_own_proxyd_ring(const struct memory_files *files, const char *name)
{
    struct slice digits = slice_of(name);
    uint64_t index;

    return slice_strip_prefix(&digits, "proxyd-") && slice_strip_suffix(&digits, RING_SUFFIX) &&
           slice_to_number(digits, 10, UINT32_MAX, &index) == 0 &&
           index / WORKERS_MAX == files->state->instance;
}

static bool is_copied(const struct memory_files *files, const char *name)
{
    struct stat info;

    return fstatat(files->directory, name, &info, AT_SYMLINK_NOFOLLOW) == 0 &&
           S_ISREG(info.st_mode);
}

/* Only proxyd's rings are copied. The other producers wait for the disk anyway. */
static int provide_ring(const struct memory_files *files, const char *name)
{
    char original[PATH_MAX];

    if (is_own_proxyd_ring(files, name) && !is_copied(files, name) &&
        copy_ring_to_memory(files, name) < 0)
        log_line("/dev/shm has no room for %s, so traffic will wait whenever the disk does", name);
    retire_original_ring(files, name);
    TEXT_FORMAT(original, "rings/%s", name);
    return exists(files->directory, name) ? 0 : link_to_original(files, name, original);
}

void memory_files_init(struct memory_files *files, const struct state_directory *state)
{
    *files = (struct memory_files){.state = state, .directory = -1};
}

int memory_files_ring_directory(const struct memory_files *files)
{
    return files->directory >= 0 ? files->directory : files->state->rings;
}

void memory_files_open(struct memory_files *files)
{
    choose_path(files);
    files->directory = make_directory(files->path);
    if (files->directory < 0)
        log_line("cannot use /dev/shm, so traffic will wait whenever the disk does: %s",
                 strerror(-files->directory));
}

void memory_files_inherit(struct memory_files *files, int directory)
{
    choose_path(files);
    files->directory = directory;
}

int memory_files_provide_rings(const struct memory_files *files, struct error *error)
{
    CLEANUP(listing_free) struct directory_listing rings = {0};

    if (files->directory < 0)
        return 0;
    unlinkat(files->directory, PARTIAL, 0);

    int status = directory_list(files->state->rings, RING_SUFFIX, &rings);
    for (size_t i = 0; status == 0 && i < rings.count; i++)
        status = provide_ring(files, rings.names[i]);
    return status < 0 ? FAIL_CAUSE(error, status, "cannot fill %s", files->path) : 0;
}

static int copy_counters_to_memory(int directory, const char *id, int original)
{
    CLEANUP(fd_close) int copy = openat(directory, PARTIAL, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    int status = copy < 0 ? errno_code() : counters_copy(original, copy);

    if (status == 0 && renameat(directory, PARTIAL, directory, id) < 0)
        status = errno_code();
    unlinkat(directory, PARTIAL, 0);
    return status;
}

int memory_files_make_counters(const struct memory_files *files, const char *id, int home,
                               uint32_t names)
{
    const int directory = files->directory;
    CLEANUP(fd_close) int original = counters_create(home, names);
    char path[128];
    struct stat info;

    if (original < 0 || directory < 0)
        return original < 0 ? original : fd_take(&original);
    TEXT_FORMAT(path, "%s/%s/" COUNTERS_FILE, role_describe(ROLE_KEEPER)->home, id);
    if (!exists(directory, id) && copy_counters_to_memory(directory, id, original) < 0)
        ignore_result(link_to_original(files, id, path));

    CLEANUP(fd_close) int copy = openat(directory, id, O_RDWR | O_CLOEXEC);
    if (copy < 0 || fstat(original, &info) < 0 || ftruncate(copy, info.st_size) < 0)
        return errno_code();
    return fd_take(&copy);
}

int memory_files_open_counters(const struct memory_files *files, const char *id, int home)
{
    const int copy = openat(files->directory, id, O_RDONLY | O_CLOEXEC);
    return copy >= 0 ? copy : openat(home, COUNTERS_FILE, O_RDONLY | O_CLOEXEC);
}

void memory_files_remove_counters(const struct memory_files *files, const char *id)
{
    unlinkat(files->directory, id, 0);
}

static int save_counters(int memory, int sandboxes)
{
    CLEANUP(listing_free) struct directory_listing listing = {0};
    int status = directory_list(memory, "", &listing);

    for (size_t i = 0; i < listing.count; i++) {
        char path[PATH_MAX];
        TEXT_FORMAT(path, "%s/" COUNTERS_FILE, listing.names[i]);

        CLEANUP(fd_close) int original = openat(sandboxes, path, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
        CLEANUP(fd_close)
        int copy = openat(memory, listing.names[i], O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
        const int saved = original >= 0 && copy >= 0 ? counters_copy(copy, original) : 0;
        status = MIN(status, saved);
    }
    return status;
}

void memory_files_save_counters(struct memory_files *files)
{
    if (files->directory < 0 || files->saver > 0 || clock_now_ms() < files->next_save_ms)
        return;
    files->next_save_ms = clock_now_ms() + SAVE_EVERY_MS;

    const pid_t pid = fork();
    files->saver = MAX(pid, 0);
    if (pid != 0)
        return;
    /* The child may wait a long time for the disk, and must not keep any socket open meanwhile. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(files->directory, STDIN_FILENO);
    dup2(state_open_home(files->state, ROLE_KEEPER), STDOUT_FILENO);
    close_range(STDERR_FILENO + 1, ~0U, 0);
    _exit(save_counters(STDIN_FILENO, STDOUT_FILENO) < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}

bool memory_files_handle_exit(struct memory_files *files, pid_t pid)
{
    if (pid != files->saver)
        return false;
    files->saver = 0;
    return true;
}

static int save_ring(const struct memory_files *files, const char *name)
{
    CLEANUP(ring_unmap) struct ring original = {0}, copy = {0};
    int status = map_ring(files->directory, name, &copy);

    if (status == -ELOOP) /* a symbolic link to the original */
        return 0;
    if (status < 0 || (status = map_ring(files->state->rings, name, &original)) < 0)
        return status;
    ring_copy(&copy, &original);
    return ring_sync(&original);
}

static int remove_copies(const struct memory_files *files, bool keeps_reservations)
{
    CLEANUP(listing_free) struct directory_listing listing = {0};

    if (!keeps_reservations)
        return directory_remove(AT_FDCWD, files->path);

    int status = directory_list(files->directory, "", &listing);
    for (size_t i = 0; status == 0 && i < listing.count; i++)
        if (strcmp(listing.names[i], RESERVATIONS_FILE) != 0 &&
            unlinkat(files->directory, listing.names[i], 0) < 0)
            status = errno_code();
    return status;
}

void memory_files_close(struct memory_files *files, bool keeps_reservations)
{
    CLEANUP(listing_free) struct directory_listing rings = {0};

    if (files->directory < 0)
        return;
    if (files->saver > 0)
        process_wait(files->saver);

    CLEANUP(fd_close) int sandboxes = state_open_home(files->state, ROLE_KEEPER);
    int status = save_counters(files->directory, sandboxes);
    if (status == 0)
        status = directory_list(files->directory, RING_SUFFIX, &rings);
    for (size_t i = 0; status == 0 && i < rings.count; i++)
        status = save_ring(files, rings.names[i]);
    if (status == 0)
        status = remove_copies(files, keeps_reservations);
    if (status < 0)
        log_line("cannot write back %s: %s", files->path, strerror(-status));
}
