#include "supervisor/read_only.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/tls/trust.h"
#include "supervisor/processes/children.h"
#include "supervisor/sandboxes/requests.h"
#include "supervisor/settings/store.h"
#include "supervisor/state/directory.h"

/* It stands in for those that the state directory lacks, and stays empty since it has no name. */
static int open_empty_directory(void)
{
    char path[] = "/dev/shm/postern-XXXXXX";
    const int directory = mkdtemp(path) ? directory_open(AT_FDCWD, path) : errno_code();

    rmdir(path);
    return directory;
}

static int open_state(struct supervisor *supervisor, const char *path, struct error *error)
{
    CLEANUP(free_pointer) char *absolute = realpath(path, NULL);

    TEXT_COPY(supervisor->settings.state_directory, slice_of(absolute ? absolute : path));
    if ((supervisor->empty_directory = open_empty_directory()) < 0)
        return FAIL_CAUSE(error, supervisor->empty_directory, "cannot use /dev/shm");
    if ((supervisor->state_directory = state_open_directory(supervisor, AT_FDCWD, path)) < 0)
        return FAIL_CAUSE(error, supervisor->state_directory, "cannot open %s", path);
    supervisor->images_directory =
        state_open_directory(supervisor, supervisor->state_directory, "images");
    supervisor->trust_directory =
        state_open_directory(supervisor, supervisor->state_directory, TRUST_DIRECTORY);
    supervisor->doorbell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

    CLEANUP(fd_close) int ring = state_open_ring(supervisor, ROLE_SUPERVISOR, 0);
    const int status =
        ring < 0 ? ring
                 : recorder_open(&supervisor->recorder, supervisor->loop, ring,
                                 supervisor->doorbell, &supervisor->settings.config.audit.drops);
    return status < 0 ? FAIL_CAUSE(error, status, "cannot make a ring of records") : 0;
}

int read_only_start(struct supervisor *supervisor, const char *state_path, unsigned roles,
                    struct error *error)
{
    supervisor->settings.read_only_roles = roles;
    supervisor->api_listener = READ_ONLY_LISTENER_FD;
    supervisor->workers_lock = supervisor->api_door = supervisor->memory_directory = -1;
    supervisor->promises_to_read = -1;

    int status = open_state(supervisor, state_path, error);
    if (status == 0)
        status = settings_start(supervisor, error);
    return status < 0 ? status : children_start(supervisor, error);
}

void read_only_handle(struct supervisor *supervisor, struct message *message)
{
    if (message->type == MESSAGE_SWEEP)
        channel_send(supervisor_control(supervisor), MESSAGE_SWEPT, NULL);
    else if (message->type == MESSAGE_LINK_MEASURE)
        links_handle(supervisor, message);
}
