#include "microvm/keeper/rescue.h"

#include <fcntl.h>
#include <poll.h>

#include "microvm/keeper/boot/boot_files.h"
#include "microvm/keeper/guest.h"
#include "microvm/keeper/requests.h"

enum {
    BOOT_POLL_MS = 2
};

bool rescue_control_is_connected(void)
{
    return poll(&(struct pollfd){KEEPER_FD_LISTENER, POLLRDHUP, 0}, 1, 0) == 0;
}

int rescue_take_disk(struct machine_config *machine, struct error *error)
{
    cgroup_kill(KEEPER_FD_HOME);
    machine->disk = openat(KEEPER_FD_HOME, KEEPER_DISK, O_RDWR | O_CLOEXEC);
    if (machine->disk < 0)
        return FAIL_ERRNO(error, "cannot open the sandbox's disk");
    return boot_files_lock_disk(machine->disk) ? 0
                                               : FAIL(error, -EBUSY, "its disk is still in use");
}

static void on_message(void *owner, struct message *message)
{
    struct keeper *keeper = owner;

    if (message->type != MESSAGE_CLOSED) {
        requests_handle(keeper, message);
        return;
    }
    guest_end(keeper, REASON_NONE, NULL);
    exit(EXIT_SUCCESS);
}

static void open_when_booted(void *owner)
{
    struct keeper *keeper = owner;

    if (keeper->vm.state == VM_BOOTING && rescue_control_is_connected()) {
        timer_start(&keeper->rescue_boot, BOOT_POLL_MS);
        return;
    }
    channel_open(&keeper->control, keeper->loop, KEEPER_FD_LISTENER, ROLE_CONTROL, on_message,
                 keeper);
    guest_report(keeper);
}

void rescue_serve(struct keeper *keeper)
{
    timer_init(&keeper->rescue_boot, keeper->loop, open_when_booted, keeper);
    open_when_booted(keeper);
}
