#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>

#include "lib/base/file.h"
#include "lib/base/json.h"
#include "lib/base/log.h"
#include "lib/confine/confine.h"
#include "lib/ipc/keeper.h"
#include "microvm/keeper/furnish.h"
#include "microvm/keeper/guest.h"
#include "microvm/keeper/outfit.h"
#include "microvm/keeper/probe.h"
#include "microvm/keeper/session.h"
#include "microvm/sealed.h"

static void on_control_message(void *owner, struct message *message)
{
    if (message->type == MESSAGE_EXEC_START && message->descriptors[1] >= 0)
        session_start(owner, message->body.exec.exec, message->descriptors[0],
                      fd_take(&message->descriptors[1]));
}

static void on_control(void *owner, int fd)
{
    struct keeper *keeper = owner;

    channel_close(&keeper->control);
    channel_open(&keeper->control, keeper->loop, fd, ROLE_CONTROL, on_control_message, keeper);
    sessions_report(keeper);
    guest_report(keeper);
}

static int boot(struct keeper *keeper, enum accel accel, uid_t uid, struct error *error)
{
    const struct vmm *vmm = &qemu_vmm;
    CLEANUP(outfit_release)
    struct machine machine = {
        .tap = KEEPER_FD_TAP,
        .address = keeper->request.address,
        .cpus = keeper->request.cpus,
        .memory = keeper->request.memory,
        .uid = uid,
    };
    struct running_machine running;
    int status = outfit_machine(&keeper->request, &machine, error);

    keeper->furnishings = BUFFER_UP_TO(16 * MIB);
    if (status == 0)
        status = furnish_trust(KEEPER_FD_TRUST, keeper->request.handle.generation,
                               &keeper->furnishings, error);
    if (status < 0)
        return status;
    keeper->vm.accel = machine.accel = accel == ACCEL_AUTO ? probe_accel(vmm, &machine) : accel;
    status = vmm->start(&machine, &running, error);
    if (status == 0 && (status = guest_attach(keeper, &running)) < 0)
        error_format_cause(error, status, "cannot use the VM's channels");
    return status;
}

/* A VM that cannot boot is no failure of the keeper's, which stays to say why. */
static int start(struct keeper *keeper, struct error *error)
{
    static struct settings settings;

    keeper->loop = loop_new();
    if (!keeper->loop)
        return FAIL_MEMORY(error);
    if (sealed_read(KEEPER_FD_SETTINGS, &settings, sizeof(settings), error) < 0 ||
        sealed_read(KEEPER_FD_REQUEST, &keeper->request, sizeof(keeper->request), error) < 0)
        return -EINVAL;
    signal(SIGPIPE, SIG_IGN);
    json_object_seed(0); /* from /dev/urandom, while that is in reach */
    keeper->gateway_address = config_gateway_address(&settings.config);
    keeper->unreported = BUFFER_UP_TO(4 * KIB);

    uid_t uid = settings.config.first_uid + role_describe(ROLE_KEEPER)->uid_offset +
                keeper->request.handle.slot;
    if (boot(keeper, settings.config.accel, uid, error) < 0)
        guest_end(keeper, REASON_VM_FAILED, error->text);
    acceptor_open(&keeper->acceptor, keeper->loop, KEEPER_FD_LISTENER, on_control, keeper);
    fd_close(&(int){KEEPER_FD_IMAGES});
    fd_close(&(int){KEEPER_FD_TRUST});
    return confine_process(
        &(struct confinement){KEEPER_FD_HOME, {-1, -1}, uid, uid, RIGHT_CHILD, false}, error);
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
