#include "microvm/keeper/rescue.h"

#include <poll.h>

#include "microvm/keeper/requests.h"

enum {
    BOOT_POLL_MS = 2
};

bool rescue_control_is_connected(void)
{
    return poll(&(struct pollfd){KEEPER_FD_LISTENER, POLLRDHUP, 0}, 1, 0) == 0;
}

static void on_message(void *owner, struct message *message)
{
    struct keeper *keeper = owner;

    if (message->type != MESSAGE_CLOSED) {
        requests_handle(keeper, message);
        return;
    }
    keeper_abort_guest(keeper, REASON_NONE, NULL);
    exit(EXIT_SUCCESS);
}

static void open_when_booted(void *owner)
{
    struct keeper *keeper = owner;

    if (keeper->lifecycle.state == LIFECYCLE_BOOTING && rescue_control_is_connected()) {
        timer_start(&keeper->rescue_boot_poll, BOOT_POLL_MS);
        return;
    }
    channel_open(&keeper->control, keeper->loop, KEEPER_FD_LISTENER, ROLE_CONTROL, on_message,
                 keeper);
    keeper_report_state(keeper);
}

void rescue_serve(struct keeper *keeper)
{
    timer_init(&keeper->rescue_boot_poll, keeper->loop, open_when_booted, keeper);
    open_when_booted(keeper);
}
