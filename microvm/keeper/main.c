#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/confine/confine.h"
#include "microvm/keeper/requests.h"
#include "microvm/keeper/rescue.h"
#include "microvm/protocol/sealed.h"

/* In the sandbox's directory. It is the keeper's root once the keeper is confined. */
#define OUTPUT_DIRECTORY "output"

static void on_control(void *owner, int fd)
{
    struct keeper *keeper = owner;

    channel_close(&keeper->control);
    channel_open(&keeper->control, keeper->loop, fd, ROLE_CONTROL, requests_handle, keeper);
    jobs_report_ended(&keeper->jobs);
    keeper_report_state(keeper);
}

/* The spec comes from control, which has fewer rights than this process has at its start. */
static bool spec_is_valid(const struct keeper_launch_spec *spec)
{
    bool is_terminated = !spec->image[sizeof(spec->image) - 1] &&
                         !spec->digest[sizeof(spec->digest) - 1] &&
                         !spec->snapshot[sizeof(spec->snapshot) - 1] &&
                         !spec->limits.name[sizeof(spec->limits.name) - 1];

    for (size_t i = 0; i < VOLUMES_MAX; i++)
        is_terminated &= !spec->volumes[i].id[sizeof(spec->volumes[i].id) - 1] &&
                         !spec->volumes[i].path[GUEST_PATH_MAX - 1];
    for (size_t i = 0; i < MOUNTS_MAX; i++)
        is_terminated &= !spec->mounts[i][GUEST_PATH_MAX - 1];
    return is_terminated && spec->volume_count <= VOLUMES_MAX && spec->mount_count <= MOUNTS_MAX;
}

static int confine(uid_t uid, struct error *error)
{
    static const int unneeded[] = {
        KEEPER_FD_SETTINGS, KEEPER_FD_IMAGES, KEEPER_FD_LAUNCH_SPEC, KEEPER_FD_LINK_MESSAGE,
        KEEPER_FD_HOME,     KEEPER_FD_TRUST,  KEEPER_FD_STORE,       KEEPER_FD_DISK_RESERVATIONS};
    CLEANUP(fd_close) int output = directory_make(KEEPER_FD_HOME, OUTPUT_DIRECTORY, 0700);

    if (output < 0 || fchown(output, uid, uid) < 0)
        return FAIL_ERRNO(error, "cannot make a directory for the commands' output");
    for (size_t i = 0; i < ARRAY_SIZE(unneeded); i++)
        close(unneeded[i]);
    return confine_process(
        &(struct confinement){output,
                              {-1, -1},
                              uid,
                              uid,
                              .rights = RIGHT_CHILD | RIGHT_WRITE_HOME | RIGHT_SOCKETPAIR},
        error);
}

/* Succeeds even if the guest cannot start, because the keeper stays to report why. */
static int start(struct keeper *keeper, struct error *error)
{
    CLEANUP(file_unmap) struct slice mapping = {0};

    keeper->loop = loop_new();
    if (!keeper->loop)
        return FAIL_MEMORY(error);
    if (sealed_read(KEEPER_FD_LINK_MESSAGE, &keeper->request, sizeof(keeper->request), error) < 0 ||
        sealed_read(KEEPER_FD_LAUNCH_SPEC, &keeper->spec, sizeof(keeper->spec), error) < 0)
        return -EINVAL;
    if (file_map(KEEPER_FD_SETTINGS, &mapping) < 0 || mapping.size != sizeof(struct settings) ||
        !spec_is_valid(&keeper->spec))
        return FAIL(error, -EINVAL, "only a gateway of the same version can start this program");

    const struct settings *settings = (const void *)mapping.data;
    const uid_t uid = settings->config.first_uid + role_describe(ROLE_KEEPER)->uid_offset +
                      keeper->request.handle.slot;
    signal(SIGPIPE, SIG_IGN);
    json_object_seed(0); /* reads /dev/urandom, which confinement hides */
    if (keeper_init(keeper, &settings->config, error) < 0)
        return -ENOMEM;
    if (keeper->spec.is_rescue && !rescue_control_is_connected())
        exit(EXIT_SUCCESS);
    keeper_launch(keeper, settings, uid);
    if (keeper->spec.is_rescue)
        rescue_serve(keeper);
    else
        acceptor_open(&keeper->acceptor, keeper->loop, KEEPER_FD_LISTENER, on_control, keeper);
    return confine(uid, error);
}

int main(void)
{
    static struct keeper keeper;
    struct error error;

    if (start(&keeper, &error) < 0) {
        log_line("%s", error.text);
        return EXIT_FAILURE;
    }
    return event_base_dispatch(keeper.loop) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
