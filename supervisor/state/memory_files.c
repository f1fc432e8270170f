#include "supervisor/state/memory_files.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/process.h"
#include "lib/base/text.h"
#include "lib/worker/tally.h"
#include "supervisor/sandboxes/requests.h"
#include "supervisor/state/directory.h"
#include "supervisor/state/reservations.h"

#define RING_SUFFIX ".ring"
#define PARTIAL ".partial"

enum {
    SAVE_EVERY_MS = 10000
};

/* Not the same for a copy of the state directory, nor for one that was wiped and made again. */
static void choose_path(struct supervisor *supervisor)
{
    char storage[2 * CONFIG_PATH_MAX];
    struct buffer key = BUFFER_IN(storage);
    struct statx facts = {0};

    statx(supervisor->disk_rings, "supervisor-0" RING_SUFFIX, 0, STATX_INO | STATX_BTIME, &facts);
    buffer_add_text(&key, supervisor->settings.state_directory);
    buffer_add(&key, SLICE_OF_OBJECT(facts.stx_ino));
    buffer_add(&key, SLICE_OF_OBJECT(facts.stx_btime));

    const struct digest digest = digest_of(buffer_slice(&key));
    TEXT_FORMAT(supervisor->memory_path, "/dev/shm/postern-%.16s", digest_format(&digest).text);
}

/* Any user can make a file in /dev/shm, so what is there under that name may be another's. */
static int make_directory(const char *path)
{
    struct stat facts;

    if (lstat(path, &facts) == 0 && (facts.st_uid != geteuid() || !S_ISDIR(facts.st_mode)))
        ignore_result(directory_remove(AT_FDCWD, path));
    mkdir(path, 0700);

    CLEANUP(fd_close) int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &facts) < 0)
        return errno_code();
    return facts.st_uid == geteuid() ? fd_take(&fd) : -EPERM;
}

static bool exists(int directory, const char *name)
{
    return faccessat(directory, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

/* `original` is relative to the state directory. */
static int link_to_original(const struct supervisor *supervisor, const char *name,
                            const char *original)
{
    char target[PATH_MAX];

    TEXT_FORMAT(target, "%s/%s", supervisor->settings.state_directory, original);
    return symlinkat(target, supervisor->memory_directory, name) < 0 ? errno_code() : 0;
}

static int map_ring(int directory, const char *name, struct ring *ring)
{
    CLEANUP(fd_close) int fd = openat(directory, name, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
    return fd < 0 ? errno_code() : ring_map(ring, fd);
}

static int copy_ring_to_memory(const struct supervisor *supervisor, const char *name)
{
    const int directory = supervisor->memory_directory;
    CLEANUP(ring_unmap) struct ring original = {0}, copy = {0};
    int status = map_ring(supervisor->disk_rings, name, &original);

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

/* After a power cut the original is used again, and must not repeat what the copy has done. */
static void retire_original_ring(const struct supervisor *supervisor, const char *name)
{
    CLEANUP(ring_unmap) struct ring original = {0}, copy = {0};

    if (map_ring(supervisor->memory_directory, name, &copy) == 0 &&
        map_ring(supervisor->disk_rings, name, &original) == 0) {
        ring_retire(&original, &copy);
        ignore_result(ring_sync(&original));
    }
}

/* The other producers wait for the disk anyway, so their rings stay there. */
static int provide_ring(const struct supervisor *supervisor, const char *name)
{
    const bool belongs_in_memory = slice_starts_with(slice_of(name), "proxyd-");
    char original[PATH_MAX];

    if (!exists(supervisor->memory_directory, name) && belongs_in_memory &&
        copy_ring_to_memory(supervisor, name) < 0)
        log_line("/dev/shm has no room for %s, so traffic will wait whenever the disk does", name);
    retire_original_ring(supervisor, name);
    TEXT_FORMAT(original, "rings/%s", name);
    return exists(supervisor->memory_directory, name)
               ? 0
               : link_to_original(supervisor, name, original);
}

int memory_files_open(struct supervisor *supervisor, struct error *error)
{
    CLEANUP(listing_free) struct listing rings = {0};

    choose_path(supervisor);
    supervisor->rings_directory = supervisor->disk_rings;
    supervisor->memory_directory = make_directory(supervisor->memory_path);
    if (supervisor->memory_directory < 0) {
        log_line("cannot use /dev/shm, so traffic will wait whenever the disk does: %s",
                 strerror(-supervisor->memory_directory));
        return 0;
    }
    unlinkat(supervisor->memory_directory, PARTIAL, 0);

    int status = directory_list(supervisor->disk_rings, RING_SUFFIX, &rings);
    for (size_t i = 0; status == 0 && i < rings.count; i++)
        status = provide_ring(supervisor, rings.names[i]);
    supervisor->rings_directory = supervisor->memory_directory;
    return status < 0 ? FAIL_CAUSE(error, status, "cannot fill %s", supervisor->memory_path) : 0;
}

static int copy_tally_to_memory(int directory, const char *id, int original)
{
    CLEANUP(fd_close) int copy = openat(directory, PARTIAL, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    int status = copy < 0 ? errno_code() : tally_copy(original, copy);

    if (status == 0 && renameat(directory, PARTIAL, directory, id) < 0)
        status = errno_code();
    unlinkat(directory, PARTIAL, 0);
    return status;
}

int memory_files_make_tally(struct supervisor *supervisor, const char *id, int home, uint32_t names)
{
    const int directory = supervisor->memory_directory;
    CLEANUP(fd_close) int original = tally_create(home, names);
    char path[128];
    struct stat facts;

    if (original < 0 || directory < 0)
        return original < 0 ? original : fd_take(&original);
    TEXT_FORMAT(path, "%s/%s/" TALLY_FILE, role_describe(ROLE_KEEPER)->home, id);
    if (!exists(directory, id) && copy_tally_to_memory(directory, id, original) < 0)
        ignore_result(link_to_original(supervisor, id, path));

    CLEANUP(fd_close) int copy = openat(directory, id, O_RDWR | O_CLOEXEC);
    if (copy < 0 || fstat(original, &facts) < 0 || ftruncate(copy, facts.st_size) < 0)
        return errno_code();
    return fd_take(&copy);
}

int memory_files_open_tally(const struct supervisor *supervisor, const char *id, int home)
{
    const int copy = openat(supervisor->memory_directory, id, O_RDONLY | O_CLOEXEC);
    return copy >= 0 ? copy : openat(home, TALLY_FILE, O_RDONLY | O_CLOEXEC);
}

void memory_files_remove_tally(const struct supervisor *supervisor, const char *id)
{
    unlinkat(supervisor->memory_directory, id, 0);
}

static int save_tallies(int memory, int sandboxes)
{
    CLEANUP(listing_free) struct listing files = {0};
    int status = directory_list(memory, "", &files);

    for (size_t i = 0; i < files.count; i++) {
        char path[PATH_MAX];
        TEXT_FORMAT(path, "%s/" TALLY_FILE, files.names[i]);

        CLEANUP(fd_close) int original = openat(sandboxes, path, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
        CLEANUP(fd_close)
        int copy = openat(memory, files.names[i], O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
        const int saved = original >= 0 && copy >= 0 ? tally_copy(copy, original) : 0;
        status = MIN(status, saved);
    }
    return status;
}

void memory_files_save_tallies(struct supervisor *supervisor)
{
    if (supervisor->memory_directory < 0 || supervisor->link_count == 0 ||
        supervisor->tally_saver > 0 || clock_now_ms() < supervisor->tallies_due_ms)
        return;
    supervisor->tallies_due_ms = clock_now_ms() + SAVE_EVERY_MS;

    const pid_t pid = fork();
    supervisor->tally_saver = MAX(pid, 0);
    if (pid != 0)
        return;
    /* It may wait long for the disk, and must keep no socket open meanwhile. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(supervisor->memory_directory, STDIN_FILENO);
    dup2(state_open_home(supervisor, ROLE_KEEPER), STDOUT_FILENO);
    close_range(STDERR_FILENO + 1, ~0U, 0);
    _exit(save_tallies(STDIN_FILENO, STDOUT_FILENO) < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}

bool memory_files_note_exit(struct supervisor *supervisor, pid_t pid)
{
    if (pid != supervisor->tally_saver)
        return false;
    supervisor->tally_saver = 0;
    return true;
}

static int save_ring(const struct supervisor *supervisor, const char *name)
{
    CLEANUP(ring_unmap) struct ring original = {0}, copy = {0};
    int status = map_ring(supervisor->memory_directory, name, &copy);

    if (status == -ELOOP) /* a link to the original */
        return 0;
    if (status < 0 || (status = map_ring(supervisor->disk_rings, name, &original)) < 0)
        return status;
    ring_copy(&copy, &original);
    return ring_sync(&original);
}

static int remove_copies(struct supervisor *supervisor)
{
    CLEANUP(listing_free) struct listing files = {0};

    if (!yard_is_open(&supervisor->yard) || !links_exist(supervisor))
        return directory_remove(AT_FDCWD, supervisor->memory_path);

    int status = directory_list(supervisor->memory_directory, "", &files);
    for (size_t i = 0; status == 0 && i < files.count; i++)
        if (strcmp(files.names[i], PROMISES_FILE) != 0 &&
            unlinkat(supervisor->memory_directory, files.names[i], 0) < 0)
            status = errno_code();
    return status;
}

/* If that fails the copies stay, and the next start goes on with them. */
void memory_files_close(struct supervisor *supervisor)
{
    CLEANUP(listing_free) struct listing rings = {0};

    if (!supervisor->memory_path[0] || supervisor->memory_directory < 0)
        return;
    if (supervisor->tally_saver > 0)
        process_wait(supervisor->tally_saver);

    CLEANUP(fd_close) int sandboxes = state_open_home(supervisor, ROLE_KEEPER);
    int status = save_tallies(supervisor->memory_directory, sandboxes);
    if (status == 0)
        status = directory_list(supervisor->memory_directory, RING_SUFFIX, &rings);
    for (size_t i = 0; status == 0 && i < rings.count; i++)
        status = save_ring(supervisor, rings.names[i]);
    if (status == 0)
        status = remove_copies(supervisor);
    if (status < 0)
        log_line("cannot write back %s: %s", supervisor->memory_path, strerror(-status));
}
