/*
 * `uninstall`: Helm's pre-delete hook. It deletes the DaemonSet while the gateways' pods still have
 * their account, so that each can tell an uninstall from an upgrade, and clean up its node.
 */
#include <unistd.h>

#include "cli/kubernetes/api_server.h"
#include "cli/kubernetes/commands.h"
#include "lib/base/clock.h"
#include "lib/base/log.h"

enum {
    WAIT_MAX_MS = 120 * 1000 /* so that an unreachable node cannot block the uninstall */
};

int run_uninstall(char **operands, struct error *error)
{
    const uint64_t deadline_ms = clock_now_ms() + WAIT_MAX_MS;
    const int status = api_server_delete_daemon_set(error);

    (void)operands;
    if (status < 0)
        return status;
    while (api_server_check_daemon_set(error) != DAEMON_SET_GONE) {
        if (clock_now_ms() > deadline_ms) {
            log_line("some gateways have not exited, and their nodes may keep the CNI plugin");
            break;
        }
        sleep(1);
    }
    return 0;
}
