#include "supervisor/state/directory.h"

#include <fcntl.h>
#include <fts.h>
#include <grp.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/net/socket.h"
#include "lib/tls/trust.h"

enum {
    LOCK_WAIT_MS = 5000,
    LOCK_RETRY_MS = 10,
};

/* A record lock, which forked children do not inherit. Its descriptor stays open for good. */
static int lock_gateway(int directory, const char *path, struct error *error)
{
    struct flock lock = {.l_type = F_WRLCK};
    int fd = openat(directory, "gateway.lock", O_RDWR | O_CREAT | O_CLOEXEC, 0600);

    if (fd < 0)
        return FAIL_ERRNO(error, "cannot write to %s", path);
    if (fcntl(fd, F_SETLK, &lock) == 0)
        return 0;
    fcntl(fd, F_GETLK, &lock);
    fd_close(&fd);
    return FAIL(error, -EALREADY, "a gateway is already running on %s, as process %d", path,
                lock.l_pid);
}

/* A killed supervisor's workers take a moment to die, and each file has one writer. */
static int wait_for_old_workers(struct supervisor *supervisor, struct error *error)
{
    supervisor->workers_lock =
        openat(supervisor->state_directory, "workers.lock", O_RDONLY | O_CREAT | O_CLOEXEC, 0600);
    for (unsigned waited = 0; flock(supervisor->workers_lock, LOCK_EX | LOCK_NB) < 0;
         waited += LOCK_RETRY_MS) {
        if (errno != EWOULDBLOCK || waited >= LOCK_WAIT_MS)
            return FAIL_ERRNO(error, "workers of an earlier gateway still hold workers.lock");
        usleep(LOCK_RETRY_MS * 1000);
    }
    return 0;
}

/* For a new directory, and for one that was written under another first_uid. */
static int hand_over(int directory, uid_t owner)
{
    char path[64];
    struct stat facts;
    int status = 0;

    if (fstat(directory, &facts) == 0 && facts.st_uid == owner && facts.st_gid == owner)
        return 0;
    TEXT_FORMAT(path, "/proc/self/fd/%d/.", directory);

    FTS *walk = fts_open((char *const[]){path, NULL}, FTS_PHYSICAL | FTS_NOCHDIR | FTS_XDEV, NULL);
    if (!walk)
        return errno_code();
    for (const FTSENT *entry; status == 0 && (entry = fts_read(walk));)
        if (entry->fts_info != FTS_D && lchown(entry->fts_path, owner, owner) < 0)
            status = errno_code();
    fts_close(walk);
    return status;
}

uid_t state_owner_for(const struct supervisor *supervisor, enum role role)
{
    return supervisor->settings.config.first_uid + role_describe(role)->uid_offset;
}

static int make_homes(struct supervisor *supervisor, struct error *error)
{
    /* First, so that keyd's home is open to all on the way to it. */
    supervisor->trust_directory =
        directory_make(supervisor->state_directory, TRUST_DIRECTORY, 0755);
    if (supervisor->trust_directory < 0 ||
        (geteuid() == 0 &&
         hand_over(supervisor->trust_directory, state_owner_for(supervisor, ROLE_KEYD)) < 0))
        return FAIL_ERRNO(error, "cannot prepare the directory " TRUST_DIRECTORY);
    for (enum role role = 0; role < ROLE_COUNT; role++) {
        const struct role_facts *facts = role_describe(role);
        if (!facts->home)
            continue;

        CLEANUP(fd_close) int home = directory_make(supervisor->state_directory, facts->home, 0750);
        int status = home < 0 ? home : 0;
        if (status == 0 && facts->owns_home && geteuid() == 0)
            status = hand_over(home, state_owner_for(supervisor, role));
        if (status < 0)
            return FAIL_CAUSE(error, status, "cannot prepare the directory %s", facts->home);
    }
    return 0;
}

int state_open_directory(const struct supervisor *supervisor, int parent, const char *path)
{
    const int directory = directory_open(parent, path);

    if (directory == -ENOENT && supervisor_is_read_only(supervisor))
        return fd_duplicate(supervisor->empty_directory);
    return directory;
}

int state_open_home(const struct supervisor *supervisor, enum role role)
{
    return state_open_directory(supervisor, supervisor->state_directory, role_describe(role)->home);
}

int state_open_sandbox(const struct supervisor *supervisor, const char *id)
{
    CLEANUP(fd_close) int sandboxes = state_open_home(supervisor, ROLE_KEEPER);
    return sandboxes < 0 ? sandboxes : directory_make(sandboxes, id, 0700);
}

static int open_ring_in(int directory, enum role role, uint32_t index)
{
    char name[64];

    TEXT_FORMAT(name, "%s-%u.ring", role_describe(role)->name, index);
    return ring_create(directory, name, role_describe(role)->ring_size);
}

int state_open_ring(const struct supervisor *supervisor, enum role role, uint32_t index)
{
    if (supervisor_is_read_only(supervisor))
        return ring_create_unread();
    return open_ring_in(supervisor->rings_directory, role, index);
}

/* All of them now, since auditd finds them when it starts. */
static int make_rings(struct supervisor *supervisor)
{
    for (enum role role = 0; role < ROLE_COUNT; role++) {
        const struct role_facts *facts = role_describe(role);
        uint32_t count = facts->sharded ? supervisor->settings.config.workers : 1;
        for (uint32_t index = 0; facts->ring_size > 0 && index < count; index++) {
            CLEANUP(fd_close) int ring = open_ring_in(supervisor->disk_rings, role, index);
            int status = ring < 0 ? ring : 0;
            if (status == 0 && role == ROLE_SUPERVISOR)
                status =
                    recorder_open(&supervisor->recorder, supervisor->loop, ring,
                                  supervisor->doorbell, &supervisor->settings.config.audit.drops);
            if (status < 0)
                return status;
        }
    }
    return 0;
}

int state_open(struct supervisor *supervisor, const char *path, struct error *error)
{
    int directory = supervisor->state_directory = directory_make(AT_FDCWD, path, 0755);
    if (directory < 0)
        return FAIL_CAUSE(error, directory, "cannot make the state directory %s", path);

    CLEANUP(free_pointer) char *absolute = realpath(path, NULL);
    if (!absolute || !TEXT_COPY(supervisor->settings.state_directory, slice_of(absolute)))
        return FAIL(error, -ENAMETOOLONG, "the state directory's path is too long");

    int status = lock_gateway(directory, path, error);
    if (status == 0)
        status = wait_for_old_workers(supervisor, error);
    if (status == 0)
        status = make_homes(supervisor, error);
    if (status < 0)
        return status;

    supervisor->doorbell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    supervisor->images_directory = directory_make(directory, "images", 0755);
    supervisor->disk_rings = directory_make(directory, "rings", 0700);
    status = supervisor->doorbell < 0 ? errno_code()
                                      : MIN(supervisor->images_directory, supervisor->disk_rings);
    if (status >= 0)
        status = make_rings(supervisor);
    return status < 0 ? FAIL_CAUSE(error, status, "cannot prepare the rings of records in %s", path)
                      : 0;
}

int state_listen(struct supervisor *supervisor, struct error *error)
{
    const struct group *group = getgrnam("postern");
    int directory = supervisor->state_directory;

    supervisor->api_listener = socket_listen_at(directory, "api.sock", SOCK_STREAM | SOCK_NONBLOCK,
                                                geteuid() == 0 ? 0660 : 0600);
    if (supervisor->api_listener < 0)
        return FAIL_CAUSE(error, supervisor->api_listener, "cannot listen on api.sock");
    if (group && geteuid() == 0 && fchownat(directory, "api.sock", 0, group->gr_gid, 0) < 0)
        return FAIL_ERRNO(error, "cannot give api.sock to the group postern");
    return 0;
}

void state_stop_listening(struct supervisor *supervisor)
{
    if (!supervisor_is_read_only(supervisor))
        unlinkat(supervisor->state_directory, "api.sock", 0);
    fd_close(&supervisor->api_listener);
}
