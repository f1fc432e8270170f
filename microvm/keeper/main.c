#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/confine/confine.h"
#include "microvm/keeper/guest.h"
#include "microvm/keeper/exec/job.h"
#include "microvm/keeper/boot/launch.h"
#include "microvm/keeper/lifecycle.h"
#include "microvm/keeper/requests.h"
#include "microvm/keeper/rescue.h"
#include "microvm/sealed.h"

/* In the sandbox's directory: all that the keeper sees once it is confined. */
#define WORK "output"

static void on_control(void *owner, int fd)
{
    struct keeper *keeper = owner;

    channel_close(&keeper->control);
    channel_open(&keeper->control, keeper->loop, fd, ROLE_CONTROL, orders_handle, keeper);
    jobs_report(keeper);
    guest_report(keeper);
}

/* control made it, and this process is still root. */
static bool is_sound(const struct plan *plan)
{
    bool is_terminated = !plan->image[sizeof(plan->image) - 1] &&
                         !plan->digest[sizeof(plan->digest) - 1] &&
                         !plan->snapshot[sizeof(plan->snapshot) - 1] &&
                         !plan->terms.name[sizeof(plan->terms.name) - 1];

    for (size_t i = 0; i < VOLUMES_MAX; i++)
        is_terminated &= !plan->volumes[i].id[sizeof(plan->volumes[i].id) - 1] &&
                         !plan->volumes[i].path[GUEST_PATH_MAX - 1];
    for (size_t i = 0; i < MOUNTS_MAX; i++)
        is_terminated &= !plan->mounts[i][GUEST_PATH_MAX - 1];
    return is_terminated && plan->volume_count <= VOLUMES_MAX && plan->mount_count <= MOUNTS_MAX;
}

static int confine(uid_t uid, struct error *error)
{
    static const int spent[] = {KEEPER_FD_SETTINGS, KEEPER_FD_IMAGES,  KEEPER_FD_PLAN,
                                KEEPER_FD_REQUEST,  KEEPER_FD_HOME,    KEEPER_FD_TRUST,
                                KEEPER_FD_STORE,    KEEPER_FD_PROMISES};
    CLEANUP(fd_close) int work = directory_make(KEEPER_FD_HOME, WORK, 0700);

    if (work < 0 || fchown(work, uid, uid) < 0)
        return FAIL_ERRNO(error, "cannot make a directory for the commands' output");
    for (size_t i = 0; i < ARRAY_SIZE(spent); i++)
        close(spent[i]);
    return confine_process(
        &(struct confinement){work, {-1, -1}, uid, uid, .rights = RIGHT_CHILD | RIGHT_WRITE_HOME},
        error);
}

/* A guest that cannot start is no failure of the keeper's, which stays to say why. */
static int start(struct keeper *keeper, struct error *error)
{
    CLEANUP(file_unmap) struct slice mapping = {0};

    *keeper = (struct keeper){
        .loop = loop_new(), .running = RUNNING_NONE, .disk = -1, .volumes = {-1, -1, -1, -1}};
    if (!keeper->loop)
        return FAIL_MEMORY(error);
    if (sealed_read(KEEPER_FD_REQUEST, &keeper->request, sizeof(keeper->request), error) < 0 ||
        sealed_read(KEEPER_FD_PLAN, &keeper->plan, sizeof(keeper->plan), error) < 0)
        return -EINVAL;
    if (file_map(KEEPER_FD_SETTINGS, &mapping) < 0 || mapping.size != sizeof(struct settings) ||
        !is_sound(&keeper->plan))
        return FAIL(error, -EINVAL, "only a gateway of the same version can start this program");
    if (promises_map(&keeper->disk_limit.promises, KEEPER_FD_PROMISES) < 0)
        return FAIL_MEMORY(error);

    const struct settings *settings = (const void *)mapping.data;
    const uid_t uid = settings->config.first_uid + role_describe(ROLE_KEEPER)->uid_offset +
                      keeper->request.handle.slot;
    signal(SIGPIPE, SIG_IGN);
    json_object_seed(0); /* from /dev/urandom, while that is in reach */
    keeper->hang_ms = settings->config.vm.hang_ms;
    keeper->output_max = settings->config.vm.output_max;
    keeper->from_agent = BUFFER_UP_TO(4 * FRAME_DATA_MAX);
    keeper->to_agent = BUFFER_UP_TO(GUEST_UNREAD_MAX);
    if (keeper->plan.is_rescue && !rescue_control_is_connected())
        exit(EXIT_SUCCESS);
    if (launch_guest(keeper, settings, uid, error) < 0)
        guest_end(keeper, REASON_VM_FAILED, error->text);
    else if (guest_attach(keeper) < 0)
        guest_end(keeper, REASON_VM_FAILED, "its channels cannot be used");
    else
        life_start(keeper);
    /* So that the guest is at work while this process locks itself in. */
    if (stream_is_open(&keeper->agent))
        ignore_result(stream_flush(&keeper->agent, &keeper->to_agent));
    if (keeper->plan.is_rescue)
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
