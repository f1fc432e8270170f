#include "supervisor/processes/keeper.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/process.h"
#include "lib/ipc/keeper.h"
#include "lib/net/socket.h"
#include "supervisor/processes/children.h"
#include "supervisor/settings/store.h"
#include "supervisor/state/directory.h"

#define LEDGER_SIZE_MAX ((off_t)(4 * MIB))

enum {
    LOCK_WAIT_S = 120
};

/* What a rescue's keeper gets differently. The descriptors are borrowed. */
struct keeper_parts {
    int plan, link, listener;
    const char *lock_name;
};

/* A rescue's keeper waits for that of an earlier rescue, which is ending. */
static int take_keeper_lock(const void *unused, struct error *error)
{
    struct flock lock = {.l_type = F_WRLCK};

    (void)unused;
    alarm(LOCK_WAIT_S);
    if (fcntl(KEEPER_FD_LOCK, F_SETLKW, &lock) < 0)
        return FAIL_ERRNO(error, "cannot take the keeper's lock");
    alarm(0);
    return 0;
}

void launcher_save_ledger(struct supervisor *supervisor, const char *id, int file)
{
    CLEANUP(fd_close) int names = state_open_home(supervisor, ROLE_DNSD);
    CLEANUP(fd_close) int ledger = openat(names, id, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);

    if (ledger >= 0 && lseek(ledger, 0, SEEK_END) <= LEDGER_SIZE_MAX)
        ignore_result(fd_copy(ledger, file));
}

/* Without it a clone only has to look those names up again. */
static void restore_ledger(struct supervisor *supervisor, const char *id, int file)
{
    const off_t size = lseek(file, 0, SEEK_END);
    const uid_t owner = state_owner_for(supervisor, ROLE_DNSD);

    if (size <= 0 || size > LEDGER_SIZE_MAX)
        return;

    CLEANUP(fd_close) int names = state_open_home(supervisor, ROLE_DNSD);
    CLEANUP(fd_close) int ledger = openat(names, id, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0640);
    if (fchown(ledger, owner, owner) < 0 || posix_fallocate(ledger, 0, size) != 0 ||
        fd_copy(file, ledger) < 0)
        unlinkat(names, id, 0);
}

static int start_keeper(struct supervisor *supervisor, const struct link_message *request, int home,
                        const struct keeper_parts *parts, struct error *error)
{
    char path[PATH_MAX];
    const int status = process_find_sibling("postern-keeper", path, sizeof(path), error);
    if (status < 0)
        return status;

    CLEANUP(fd_close) int sealed = file_seal("request", SLICE_OF_OBJECT(*request));
    CLEANUP(fd_close) int lock = openat(home, parts->lock_name, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (sealed < 0 || lock < 0)
        return FAIL_CAUSE(error, sealed < 0 ? sealed : errno_code(),
                          "cannot prepare the sandbox's directory");

    CLEANUP(fd_close) int store = state_open_home(supervisor, ROLE_CONTROL);
    const int descriptors[KEEPER_FD_END] = {
        -1,
        -1,
        STDERR_FILENO,
        [KEEPER_FD_SETTINGS] = supervisor->sealed_settings,
        [KEEPER_FD_IMAGES] = supervisor->images_directory,
        [KEEPER_FD_REQUEST] = sealed,
        [KEEPER_FD_HOME] = home,
        [KEEPER_FD_LINK] = parts->link,
        [KEEPER_FD_PLAN] = parts->plan,
        [KEEPER_FD_STORE] = store,
        [KEEPER_FD_LISTENER] = parts->listener,
        [KEEPER_FD_LOCK] = lock,
        [KEEPER_FD_TRUST] = supervisor->trust_directory,
        [KEEPER_FD_PROMISES] = supervisor->promises_to_write,
    };
    const struct launch launch = {
        .arguments = (const char *const[]){path, request->identity.id, NULL},
        .environment = children_environment(),
        .descriptors = descriptors,
        .descriptor_count = ARRAY_SIZE(descriptors),
        .own_session = true,
        .prepare = take_keeper_lock,
    };
    pid_t pid = process_start(&launch, error);
    return pid < 0 ? pid : 0;
}

int launcher_start_keeper(struct supervisor *supervisor, const struct link_message *request,
                          int link, const int given[2], struct error *error)
{
    CLEANUP(fd_close) int home = state_open_sandbox(supervisor, request->identity.id);
    CLEANUP(fd_close)
    int listener = socket_listen_at(home, KEEPER_SOCKET, SOCK_SEQPACKET | SOCK_NONBLOCK, 0600);

    if (home < 0 || listener < 0)
        return FAIL_CAUSE(error, home < 0 ? home : listener,
                          "cannot prepare the sandbox's directory");
    restore_ledger(supervisor, request->identity.id, given[1]);
    return start_keeper(supervisor, request, home,
                        &(struct keeper_parts){given[0], link, listener, KEEPER_LOCK}, error);
}

void launcher_start_rescue(struct supervisor *supervisor, const struct link_message *request,
                           const int given[2])
{
    CLEANUP(fd_close) int sandboxes = state_open_home(supervisor, ROLE_KEEPER);
    CLEANUP(fd_close) int home = directory_open(sandboxes, request->identity.id);
    struct error error;

    if (start_keeper(supervisor, request, home,
                     &(struct keeper_parts){given[0], -1, given[1], KEEPER_RESCUE_LOCK},
                     &error) < 0)
        log_line("cannot read the disk of %s: %s", request->identity.id, error.text);
}

int launcher_connect_keeper(struct supervisor *supervisor, const char *id)
{
    CLEANUP(fd_close) int sandboxes = state_open_home(supervisor, ROLE_KEEPER);
    CLEANUP(fd_close) int home = directory_open(sandboxes, id);

    return home < 0 ? home : socket_connect_at(home, KEEPER_SOCKET, SOCK_SEQPACKET | SOCK_NONBLOCK);
}

static int start_builder(struct supervisor *supervisor, const struct image_message *request,
                         const int given[3], struct error *error)
{
    char path[PATH_MAX];

    if (geteuid() != 0)
        return FAIL(error, -EPERM, "building an image needs a gateway that runs as root");
    if (supervisor->image_builder > 0)
        return FAIL(error, -EBUSY, "another image is being built; try again when it is done");
    if (!registry_is_word(slice_of(request->name)))
        return FAIL(error, -EINVAL, "that is not an image's name");

    int status = process_find_sibling("postern-image", path, sizeof(path), error);
    if (status < 0)
        return status;

    /* With the whole environment, since apt may need the host's proxy variables. */
    const struct launch launch = {
        .arguments = (const char *const[]){path, request->name, NULL},
        .descriptors = (const int[]){given[0], given[1], given[1], supervisor->sealed_settings,
                                     supervisor->images_directory, given[2]},
        .descriptor_count = KEEPER_FD_PLAN + 1,
        .own_session = true,
        .dies_with_parent = true,
    };
    pid_t pid = process_start(&launch, error);
    if (pid < 0)
        return pid;
    supervisor->image_builder = pid;
    supervisor->image_build = *request;
    return 0;
}

void launcher_build_image(struct supervisor *supervisor, const struct image_message *request,
                          const int given[3])
{
    struct image_message refusal = *request;
    struct error error;

    refusal.status = start_builder(supervisor, request, given, &error);
    if (refusal.status == 0)
        return;
    dprintf(given[1], "%s\n", error.text);
    channel_send(supervisor_control(supervisor), MESSAGE_IMAGE_BUILT, &refusal);
}

void launcher_cancel_build(struct supervisor *supervisor)
{
    if (supervisor->image_builder > 0)
        kill(supervisor->image_builder, SIGKILL);
}

bool launcher_note_exit(struct supervisor *supervisor, pid_t pid, int wait_status)
{
    if (pid != supervisor->image_builder)
        return false;
    supervisor->image_builder = 0;
    supervisor->image_build.status = wait_status == 0 ? 0 : -EIO;
    settings_learn_from_image(supervisor);
    channel_send(supervisor_control(supervisor), MESSAGE_IMAGE_BUILT, &supervisor->image_build);
    return true;
}
